"""Requests that arrive while the model is busy share its next pass. None waits for company."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from cnnlab.inference.answers import Prediction, Rule
from cnnlab.inference.pictures import Prepared
from cnnlab.inference.predictor import Predictor

_MOST = 32  # In a pass.


class Batcher:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._waiting: list[tuple[Prepared, Rule, asyncio.Future[Prediction]]] = []
        self._worker: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1)  # Always the same, as PyTorch gives each a team.
        self.answers = self.batches = 0

    async def answer(self, picture: Prepared, rule: Rule) -> Prediction:
        self._waiting.append((picture, rule, future := asyncio.get_running_loop().create_future()))
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await future

    async def _work(self) -> None:
        while self._waiting:
            pictures, rules, futures = zip(*self._waiting[:_MOST], strict=True)
            del self._waiting[:_MOST]
            job = asyncio.wrap_future(self._thread.submit(self._predictor.answer, pictures, rules))
            await asyncio.wait([job])
            self.answers, self.batches = self.answers + len(futures), self.batches + 1
            for place, future in enumerate(futures):
                if future.cancelled():
                    continue
                if error := job.exception():
                    future.set_exception(error)
                else:
                    future.set_result(job.result()[place])
