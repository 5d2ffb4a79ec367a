"""Measure a shipped model: int8, strangers and speed, each beside its baseline. Linux only.

    python scripts/bench_ship.py work --set weather data.path=A --set nails data.path=B

It trains the default model on each set and exports it, and keeps those in the work folder. The
timings use the first set, which needs 1,000 photos.
"""

import argparse
import csv
import http.client
import json
import re
import shutil
import socket
import statistics
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml

import cnnlab

PEERS = Path(__file__).with_name("peers")
CNNLAB = [sys.executable, "-m", "cnnlab"]
CLIENTS = 16


def run(*words):
    return subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True).stdout


class PhotoSet:
    def __init__(self, work, name, *words):
        self.name, self.words, self.home = name, words, work / name
        self.run = self.train("run")
        self.root = Path(yaml.safe_load((self.run / "config.yaml").read_text())["data"]["path"])
        with (self.run / "split.csv").open(encoding="utf-8-sig") as sheet:
            self.rows = list(csv.DictReader(sheet))
        self.test = [row for row in self.rows if row["split"] == "test"]

    def train(self, name, *more):
        if not (folder := self.home / name).exists():
            words = ["data=photos", *self.words, *more, "report=false", f"run_dir={folder}"]
            run(*CNNLAB, "train", *words)
        return folder

    def exported(self, kind):
        if not (file := self.home / f"{kind}.onnx").exists():
            int8 = f"int8={str(kind == 'int8').lower()}"
            print(run(*CNNLAB, "export", f"checkpoint={self.run}", f"output={file}", int8))
        return file

    def files(self, rows):
        return [self.root / row["image"] for row in rows]

    def inbox(self):
        if not (folder := self.home / "inbox").exists():
            folder.mkdir()
            for number, file in enumerate(self.files(self.rows[:1000])):
                shutil.copy(file, folder / f"{number:04}{file.suffix}")
        return folder


def int8(sets):
    print("set, test photos; accuracy and MB in float, and in int8; share of equal answers")
    for each in sets:
        cells, answers = [], []
        for file in map(each.exported, ("float", "int8")):
            answers.append([a.predicted for a in cnnlab.load(file).predict(each.files(each.test))])
            hits = [a == row["label"] for a, row in zip(answers[-1], each.test, strict=True)]
            cells.append(f"{statistics.mean(hits):.2%} {file.stat().st_size / 1e6:.1f}")
        same = statistics.mean(map(str.__eq__, *answers, strict=True))
        print(each.name, len(each.test), *cells, f"{same:.1%}", sep="; ", flush=True)


def turned_away(answers):
    return statistics.mean(answer.predicted == "unknown" for answer in answers)


def strangers(sets):
    """The baseline is the least confidence that loses as many of the set's own test photos."""
    for each in sets:
        for file in (each.run, each.exported("int8")) if each is sets[0] else (each.run,):
            model = cnnlab.load(file, unknown=True)
            own = model.predict(each.files(each.test))
            others = [
                model.predict(o.files(o.test[:: len(o.test) // 60])) for o in sets if o != each
            ]
            caught = list(map(turned_away, others))
            least = sorted(a.confidence for a in own)[round(turned_away(own) * len(own))]
            baseline = statistics.mean(a.confidence < least for other in others for a in other)
            print(
                f"{each.name} {file.stem}: loses {turned_away(own):.1%} of {len(own)}, catches"
                f" {statistics.mean(caught):.1%} (worst set {min(caught):.1%}); confidence alone"
                f" {baseline:.1%}",
                flush=True,
            )


def left_out(sets):
    """Each set without its commonest class, whose test photos are then the strangers."""
    for each in sets:
        absent = Counter(row["label"] for row in each.rows).most_common(1)[0][0]
        with (sheet := each.home / "left_out.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, ["image", "label", "split"], extrasaction="ignore")
            writer.writeheader()
            writer.writerows(row for row in each.rows if row["label"] != absent)
        folder = each.train("left_out", f"data.labels={sheet}", "data.label_column=label")
        answers = cnnlab.load(folder, unknown=True).predict(each.files(each.test))
        sides = {True: [], False: []}
        for answer, row in zip(answers, each.test, strict=True):
            sides[row["label"] == absent].append(answer)
        print(
            f"{each.name} without {absent}: catches {turned_away(sides[True]):.1%} of"
            f" {len(sides[True])}, and loses {turned_away(sides[False]):.1%}",
            flush=True,
        )


def race(commands, rounds):
    """Whole commands in turn, after a round that warms the caches. The first is the base."""
    times, printed = {name: [] for name in commands}, {}
    for _ in range(rounds + 1):
        for name, words in commands.items():
            started = time.perf_counter()
            printed[name] = run(*words)
            times[name].append(time.perf_counter() - started)
    medians = {name: statistics.median(each[1:]) for name, each in times.items()}
    for name, seconds in medians.items():
        print(f"{name}: {seconds:.3f} s, {next(iter(medians.values())) / seconds:.2f}x", flush=True)
    return printed


def models_of(each):
    return {"checkpoint": each.run} | {kind: each.exported(kind) for kind in ("float", "int8")}


def predictions(each, source):
    models = models_of(each).items()
    return {n: [*CNNLAB, "predict", f"checkpoint={m}", f"input={source}"] for n, m in models}


def photo(sets):
    base = {"import torch": [sys.executable, "-c", "import torch"]}
    race(base | predictions(sets[0], min(sets[0].inbox().iterdir())), 9)


def folder(sets):
    inbox, best = sets[0].inbox(), sets[0].run / "checkpoints/best.ckpt"
    base = {"torchvision": [sys.executable, PEERS / "plain_predict.py", inbox, best]}
    printed = race(base | predictions(sets[0], inbox), 3)
    ours = [line.split()[1] for line in printed["float"].splitlines()[1:1001]]
    same = sum(map(str.__eq__, ours, printed["torchvision"].splitlines(), strict=True))
    print(f"The loop and the float file agree on {same} answers.")


@contextmanager
def listening(command):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [str(word).replace("PORT", str(port)) for word in command]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield server, port
        finally:
            server.terminate()


def load(port, forms, count):
    """The requests a second, and how many failed."""

    def client(first):
        connection, failed = http.client.HTTPConnection("127.0.0.1", port), 0
        for number in range(first, count, CLIENTS):
            kind = {"Content-Type": "multipart/form-data; boundary=cnnlab-boundary"}
            connection.request("POST", "/predict", forms[number % len(forms)], kind)
            failed += "predicted" not in json.load(connection.getresponse())
        return failed

    started = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as clients:
        failed = sum(clients.map(client, range(CLIENTS)))
    return count / (time.perf_counter() - started), failed


def serve(sets):
    head = b'--cnnlab-boundary\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    files = sorted(sets[0].inbox().iterdir())
    forms = [head + file.read_bytes() + b"\r\n--cnnlab-boundary--\r\n" for file in files]
    best = sets[0].run / "checkpoints/best.ckpt"
    commands = {"plain": [sys.executable, PEERS / "plain_serve.py", best, "PORT"]}
    for name, model in models_of(sets[0]).items():
        commands[name] = [*CNNLAB, "serve", f"checkpoint={model}", "port=PORT"]
    for name, command in commands.items():
        with listening(command) as (server, port):
            load(port, forms, 160)
            rounds, memory = [], []
            for _ in range(2 if name == "plain" else 10):
                rounds.append(load(port, forms, 1000))
                status = Path(f"/proc/{server.pid}/status").read_text()
                memory.append(int(re.search(r"VmRSS:\s*(\d+)", status)[1]) // 1000)
        rates, failed = zip(*rounds, strict=True)
        print(
            f"{name}: {statistics.median(rates):.0f} a second, {sum(failed)} of {len(rates)},000"
            f" failed; MB after each thousand: {memory}",
            flush=True,
        )


if __name__ == "__main__":
    parts = {each.__name__: each for each in (int8, strangers, left_out, photo, folder, serve)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument(
        "--set", nargs="+", action="append", required=True, metavar="NAME KEY=VALUE"
    )
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    photo_sets = [PhotoSet(options.work.absolute(), *words) for words in options.set]
    for part in options.only:
        print(f"\n{part}", flush=True)
        parts[part](photo_sets)
