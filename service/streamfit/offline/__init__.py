"""Learning from a finite data set, with no service: fitting, margins and plots."""
