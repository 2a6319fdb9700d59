"""Published programs, and what to give them."""

import subprocess
import sys
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from commands import ENVIRONMENT, TKCLIENT
from fetch import PIPER, PIPER_VOICE, hub_file
from private_daemon import DEFAULT_BUILD
from samples import picture
from tkclient.provider import LIBRARY

PAGE = (
    "Harbour Notice 2041",
    "The ferry leaves at 7:45 from the north quay.",
    "Bicycles travel free, and dogs must be on a lead.",
    "Tickets cost 12 euros, or 20 with the return.",
    "No sailings in winds above force 8.",
)
SENTENCE = "The weather turned cold before the apples were in."


def start(arguments, socket=None):
    """Starts a Python program on ONNX Runtime, or on the daemon at `socket`."""
    return subprocess.Popen(
        [*([*TKCLIENT, "run"] if socket else [sys.executable]), *arguments],
        env=ENVIRONMENT
        | {"TKD_SOCKET": socket or "", "TKD_PROVIDER": str(DEFAULT_BUILD / LIBRARY)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )


def reader(folder, times=1):
    """The arguments that make RapidOCR read PAGE."""
    page = Image.new("RGB", (800, 736), "white")
    font = ImageFont.load_default(30)
    ImageDraw.Draw(page).text((40, 60), "\n".join(PAGE), "black", font, spacing=40)
    page.save(folder / "page.png")
    return [Path(__file__).with_name("read_pages.py"), *[folder / "page.png"] * times]


def speaker():
    """The arguments that make Piper say SENTENCE without noise, as 16-bit samples."""
    hub_file(PIPER, f"{PIPER_VOICE}.json")  # Piper looks for it beside the model
    noise = ["--noise-scale", "0", "--noise-w-scale", "0"]
    return [
        "-m",
        "piper",
        "--model",
        hub_file(PIPER, PIPER_VOICE),
        *noise,
        "--output-raw",
        SENTENCE,
    ]


def camera_pictures(count):
    """As Frigate scales them, from 0 to 1."""
    return [(picture(320, 320, seed) + 1) / 2 for seed in range(count)]
