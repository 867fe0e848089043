"""Click prediction with late labels. Start `streamfit up`, then run this file.

Each page view asks for a prediction under an id. Only clicks are reported: a view that has none after
`label_wait` seconds is learned as a non-click. The traffic is simulated.
"""

import random
import time
import uuid

from streamfit_client import Client

MODEL = "example-clicks"
TRUE_RATES = {"shoes": 0.15, "books": 0.05, "loans": 0.01}

draw = random.Random(0)
client = Client()
client.create(MODEL, label_wait=2, default_label=0)

for _ in range(40):
    views = [
        {"ad": draw.choice(list(TRUE_RATES)), "device": draw.choice(["phone", "desk"])} for _ in range(500)
    ]
    ids = [uuid.uuid4().hex for _ in views]
    client.predict_many(MODEL, views, ids=ids)
    clicked = [id for id, view in zip(ids, views, strict=True) if draw.random() < TRUE_RATES[view["ad"]]]
    client.label_many(MODEL, [{"id": id, "label": 1} for id in clicked])

while (late_labels := client.status(MODEL, wait=True).late_labels).waiting:
    time.sleep(0.2)

print(f"{late_labels.joined} clicks, and {late_labels.defaulted} views without one")
for ad, rate in TRUE_RATES.items():
    probability = client.predict(MODEL, {"ad": ad, "device": "phone"}).probability
    print(f"{ad}: predicted {probability:.3f}, true {rate}")
