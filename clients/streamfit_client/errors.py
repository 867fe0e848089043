"""The errors that streamfit raises on purpose. Each message names its cause."""


class StreamfitError(Exception):
    """The base of every error below."""


class InvalidSpecError(StreamfitError, ValueError):
    """A model's name or spec, or a change to it, is not allowed."""


class InvalidSampleError(StreamfitError, ValueError):
    """A sample, or a whole entry of samples, is malformed."""


class UnknownModelError(StreamfitError, LookupError):
    """No model has this name."""


class StoredFormatError(StreamfitError):
    """A checkpoint or model file is damaged, or newer than this version of streamfit."""
