"""Rare faults in sensor data that drifts. Start `streamfit up`, then run this file.

One reading in a hundred is a fault. Halfway, the pumps run 20 degrees warmer, and faults begin to show
in pressure instead of vibration. The readings are simulated.
"""

import numpy as np

from streamfit_client import Client

MODEL = "example-sensors"
READINGS = 20_000

draw = np.random.default_rng(0)
client = Client()
# A missed fault costs more than a false alarm, so raise the alarm from a probability of 0.2.
client.create(MODEL, threshold=0.2, window=5_000)

for season, level, symptom in (("winter", 20, "vibration"), ("summer", 40, "pressure")):
    faults = draw.random(READINGS) < 0.01
    columns = {
        "temperature": draw.normal(level, 2, READINGS),
        "vibration": draw.normal(0.5, 0.1, READINGS),
        "pressure": draw.normal(3.0, 0.6, READINGS),
    }
    columns[symptom][faults] *= 2
    readings = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    client.learn_many(MODEL, readings, faults)

    # Never raising an alarm is 99% accurate, so judge by recall and precision.
    status = client.status(MODEL, wait=True)
    recall, precision = status.window.recall, status.window.precision
    print(f"{season}: recall {recall:.2f}, precision {precision:.2f}, drift alerts {status.trend.rises}")
