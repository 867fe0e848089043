"""River behind FastAPI, as a user would glue them: `python -m benchmarks.river_server PORT ROWS`."""

import gc
import sys
from typing import Any

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.peers import one_hot, river_model
from benchmarks.workloads import click

app = FastAPI()
model = river_model()


class Query(BaseModel):
    features: dict[str, Any]


@app.post("/predict")
async def predict(query: Query) -> dict[str, float]:
    return {"probability": model.predict_proba_one(one_hot(query.features))[True]}


if __name__ == "__main__":
    port, rows = map(int, sys.argv[1:])
    data = click(rows)
    for features, label in zip(data.dicts(), data.labels.tolist(), strict=True):
        model.learn_one(one_hot(features), bool(label))
    gc.freeze()
    uvicorn.run(app, port=port, loop="uvloop", http="httptools", log_level="warning", access_log=False)
