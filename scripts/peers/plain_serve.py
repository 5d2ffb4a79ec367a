"""A plain FastAPI and PyTorch handler, with the model of a default cnnlab run."""

import sys

import uvicorn
from fastapi import FastAPI, UploadFile
from PIL import Image
from plain_model import load

classes, prepare, logits = load(sys.argv[1])
app = FastAPI()


@app.post("/predict")
def predict(file: UploadFile):
    probabilities = logits(prepare(Image.open(file.file).convert("RGB"))[None])[0].softmax(0)
    return {"predicted": classes[probabilities.argmax()], "confidence": probabilities.max().item()}


uvicorn.run(app, port=int(sys.argv[2]), log_level="warning")
