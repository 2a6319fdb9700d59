"""A tkd on the stand-in for faulty drivers, tests/drivers/faulty."""

import os
import shlex
import tempfile
from pathlib import Path
from unittest import mock

from private_daemon import DEFAULT_BUILD, Daemon


class FaultyDaemon(Daemon):
    """`settings` are the stand-in's other variables, such as `victim` for DRIVER_VICTIM."""

    def __init__(self, fault: str, *flags: str, **settings: str) -> None:
        self._orders = tempfile.TemporaryDirectory(prefix="tkd-")
        self._order = Path(self._orders.name, "order")
        self._environment = {
            "TKD_TEST_DAEMON": shlex.quote(str(DEFAULT_BUILD / "tests/tkd-faulty")),
            "DRIVER_FAULT": fault,
            "DRIVER_ORDER": str(self._order),
        } | {f"DRIVER_{name.upper()}": value for name, value in settings.items() if name != "order"}
        if "order" in settings:
            self.order(settings["order"])
        with mock.patch.dict(os.environ, self._environment):
            super().__init__(*flags)

    def start(self) -> None:
        with mock.patch.dict(os.environ, self._environment):
            super().start()

    def order(self, name: str, number: int = 0) -> None:
        """Replaces the order that stands."""
        draft = self._order.with_suffix(".draft")
        draft.write_text(f"{name} {number}")
        draft.replace(self._order)

    def last_words(self, status: int = 1) -> str:
        """The log of a daemon that must end by itself, and in failure."""
        with self._folder, self._orders:
            try:
                assert self.process.wait(60) == status, self.log()
                return self.log()
            finally:
                self.kill()

    def __exit__(self, *details: object) -> None:
        with self._orders:
            super().__exit__(*details)
