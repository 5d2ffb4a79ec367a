"""The routes, whose types are also their OpenAPI description."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Query, Request
from pydantic import BaseModel, Field

from cnnlab.devices.threads import CORES
from cnnlab.inference.describing import describe
from cnnlab.inference.pictures import prepare
from cnnlab.inference.predictor import Predictor
from cnnlab.web.endpoint.batching import Batcher
from cnnlab.web.endpoint.uploads import REQUEST_BODY, photo_in
from cnnlab.web.server import new_app

_MOST_PIXELS = 64_000_000  # A small file can unpack to gigabytes.


class Answer(BaseModel):
    image: str | None = Field(description="The file's name, if it came in a form")
    predicted: str = Field(description="A class or tags, `unsure` or `unknown`")
    confidence: float = Field(description="The probability of the best guess")
    best_guess: str = Field(description="The class, also where it is not the answer")
    classes: list[str] = Field(description="Of the best guess: its class, or each of its tags")
    probabilities: dict[str, float] = Field(description="Of every class, the likeliest first")
    strangeness: float | None = Field(description="With `unknown`; above 1 the photo is unknown")
    note: str | None = Field(description="What is doubtful about the picture")


class Health(BaseModel):
    status: str
    answers: int = Field(description="Since the server started")
    batches: int = Field(description="The passes of the model that gave them")


class Model(BaseModel):
    name: str
    classes: list[str]
    has_unknown: bool = Field(description="Whether `unknown` can be asked for")
    unknown: bool = Field(description="Whether it is on for a request that does not say")
    max_mb: float
    about: list[tuple[str, str]] = Field(description="The lines of `cnnlab inspect`")


class Refusal(BaseModel):
    detail: str


def endpoint(predictor: Predictor, name: str, max_mb: float) -> FastAPI:
    app, card = new_app("serve.html"), predictor.card
    app.title, app.version = f"cnnlab: {name}", version("cnnlab")
    batcher, decoders = Batcher(predictor), ThreadPoolExecutor(CORES)

    @app.post(
        "/predict",
        openapi_extra={"requestBody": REQUEST_BODY},
        responses={
            400: {"model": Refusal, "description": "No photo that can be read"},
            413: {"model": Refusal, "description": f"Over {max_mb:g} MB"},
        },
    )
    async def predict(
        request: Request,
        min_confidence: Annotated[float | None, Query(ge=0, le=1)] = None,
        unknown: bool | None = None,
    ) -> Answer:
        """Classify one photo. An option that is left out is as the server was started."""
        if unknown and not card.unknown_above:  # The predictor's own advice names local paths.
            raise HTTPException(400, "This model holds nothing of its training photos for unknown.")
        rule = predictor.rule(min_confidence, unknown)
        image, content = await photo_in(request, max_mb)
        picture = await asyncio.wrap_future(decoders.submit(prepare, content, card, _MOST_PIXELS))
        if picture.pixels is None:
            raise HTTPException(400, f"The photo cannot be read: {picture.remark}.")
        return Answer(**vars(await batcher.answer(picture._replace(name=image), rule)))

    @app.get("/health")
    async def health() -> Health:
        return Health(status="ok", answers=batcher.answers, batches=batcher.batches)

    @app.get("/model")
    async def model() -> Model:
        return Model(
            name=name,
            classes=card.classes,
            has_unknown=bool(card.unknown_above),
            unknown=predictor.rule().unknown,
            max_mb=max_mb,
            about=list(describe(card)),
        )

    @app.get("/openapi.json", include_in_schema=False)
    async def description() -> dict[str, Any]:
        return app.openapi()

    return app
