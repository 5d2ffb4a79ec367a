"""`cnnlab serve`: a JSON endpoint, and a page to drop photos on."""

from pathlib import Path

from cnnlab.commands.opening import predictor_for
from cnnlab.config.schema import ServeConfig
from cnnlab.config.setting import as_list
from cnnlab.console import console
from cnnlab.inference.answers import describe_threshold
from cnnlab.web.server import listen, serve


def run(config: ServeConfig) -> None:
    with listen(config.host, config.port) as listener:
        predictor = predictor_for(config)
        from cnnlab.web.endpoint.app import endpoint

        if threshold := predictor.rule().threshold:
            console.print(f"By the stored threshold, {describe_threshold(threshold)}.")
        for warning in predictor.card.warnings:
            console.print(warning)
        name = ", ".join(Path(each).name for each in as_list(config.checkpoint))
        serve(endpoint(predictor, name, config.max_mb), listener, f"Serving {name}")
