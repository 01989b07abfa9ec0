"""What hostile and large images cost a real `turnrail serve`, which runs under a cap on its memory (Linux).

The model is SmolVLM's processor on the noise engine. The exit status says whether every bound was kept.
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
from PIL import Image

from benchmarks.neighbours import CHAT, missed, report, saying
from tests.support import folders, pictures
from tests.support.command import serving

REFUSAL_ROOM, PHOTO_ROOM = 256 << 20, 2 << 30
ROUNDS = 5


def cap_memory(server, room):
    process = psutil.Process(server.process.pid)
    process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + room, psutil.RLIM_INFINITY))


def timed(http, body):
    start = time.perf_counter()
    reply = http.post(CHAT, content=body)
    return reply, 1000 * (time.perf_counter() - start)


def showing(*images):
    return json.dumps(saying(pictures.parts(*images, "What is this?"), max_tokens=4))


def beside_another_request(server, body):
    """The reply and its milliseconds, then the longest that a text request took meanwhile."""
    with ThreadPoolExecutor(1) as pool, server.client() as http, server.client() as other:
        sent, waits = pool.submit(timed, http, body), []
        while not (waits and sent.done()):
            reply, wait = timed(other, json.dumps(saying("Ahoy", max_tokens=4)))
            reply.raise_for_status()
            waits.append(wait)
        return *sent.result(), max(waits)


def main():
    page = pictures.saved(pictures.noise(320, 240), "JPEG")
    refused = {
        "A PNG of 2.5 billion pixels": showing(pictures.bomb(50_000)),
        "A PNG of 81 million pixels": showing(pictures.bomb(9_000)),
        "1,000 images": showing(*[page] * 1000),
    }
    photo = pictures.saved(Image.effect_noise((8192, 6144), 12).convert("RGB"), "JPEG", quality=90)
    with serving("--model", folders.SMOL_VLM, "--engine", "noise") as server:
        server.ready()
        beside_another_request(server, showing(page))
        cap_memory(server, REFUSAL_ROOM)
        for what, body in refused.items():
            rounds = [beside_another_request(server, body) for _ in range(ROUNDS)]
            assert {reply.json()["error"]["code"] for reply, _, _ in rounds} == {"image_too_large"}
            report(f"{what}: refused in", max(ms for _, ms, _ in rounds), "ms", 1000, "a second")
            report("  another request meanwhile", max(ms for _, _, ms in rounds), "ms", 1000, "a second")
        cap_memory(server, PHOTO_ROOM)
        for turn in ("at first", "when sent again"):
            reply, ms, wait = beside_another_request(server, showing(photo))
            reply.raise_for_status()
            print(f"A JPEG of 50 million pixels and {len(photo) / 1e6:.0f} MB, {turn}: {ms:,.0f} ms")
            report("  another request meanwhile", wait, "ms", 1000, "a second")
    if missed:
        sys.exit(f"Missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
