"""A spam filter on raw text. Start `streamfit up`, then run this file.

The model splits the text itself, in any script. The messages here are made up.
"""

import random

from streamfit_client import Client

MODEL = "example-spam"
PHRASES = {
    "ham": [
        "see you at 10:30",
        "running late, sorry",
        "did you feed the cat?",
        "call me tonight",
        "晚上一起吃饭",
    ],
    "spam": ["WIN a FREE prize", "claim your reward now!!", "text YES to 80082", "call now", "恭喜您中奖了"],
}

draw = random.Random(0)
client = Client()
client.create(MODEL, classes=["ham", "spam"], text=["message"])

labels = draw.choices(["ham", "spam"], weights=[85, 15], k=1000)
messages = [{"message": " ".join(draw.sample(PHRASES[label], 2))} for label in labels]
client.learn_many(MODEL, messages, labels, wait=True)

for text in ("Claim your free prizes", "Sorry, see you tonight", "您中奖了"):
    answer = client.predict(MODEL, {"message": text})
    print(f"{answer.prediction} ({answer.probability:.2f}): {text}")
