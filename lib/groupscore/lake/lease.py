"""One writer at a time. Both engines take the lease on the driver."""

from __future__ import annotations

import contextlib
import logging
import os
import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from groupscore.common.errors import LakeBusyError
from groupscore.engine.conflicts import taken_over
from groupscore.engine.protocol import FINGERPRINT, Engine, Location

log = logging.getLogger(__name__)

_CLAIMS = pa.schema(
    [
        *((name, pa.string()) for name in (FINGERPRINT, "holder", "evicted")),
        *((name, pa.float64()) for name in ("renewed", "seconds")),
    ]
)
_RENEWALS_IN_A_TERM = 10
_LONGEST_PAUSE = 2.0
Claims = dict[str, dict[str, Any]]


def busy(address: object) -> LakeBusyError:
    return LakeBusyError(f"Another run is writing to {address}. Try again when it has finished.")


@contextlib.contextmanager
def exit_on_sigterm() -> Iterator[None]:
    """A scheduler cancels a job by SIGTERM, on which Python would end at once and give no lease back."""

    def stop(number: int, _frame: Any) -> None:
        signal.signal(number, signal.SIG_DFL)
        # Only on this exception does pyspark stop waiting for the JVM's answer to the call that was cut short.
        raise KeyboardInterrupt

    # A program's own handler stays, and only the main thread may set one.
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, stop)
    try:
        yield
    except KeyboardInterrupt:
        if signal.getsignal(signal.SIGTERM) is stop:
            raise  # Ctrl-C
        log.warning("The run was told to stop. Readers still see one whole run.", extra={"event": "terminated"})
        raise SystemExit(128 + signal.SIGTERM) from None
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


class FolderLease:
    """A lock that the operating system holds for the process, so a killed run does not keep it."""

    holder = None

    def __init__(self, folder: Path) -> None:
        from filelock import FileLock

        self._folder = folder
        self._lock = FileLock(folder / "_lease", blocking=False, thread_local=False)

    def acquire(self) -> None:
        # The lake holds student data, so only its owner may read a new one.
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not os.listdir(self._folder):
            # An empty folder of another owner, such as a mounted volume, keeps the access that its owner chose.
            with contextlib.suppress(PermissionError):
                self._folder.chmod(0o700)
        try:
            self._lock.acquire()
        except TimeoutError:
            raise busy(self._folder) from None

    def confirm(self, afresh: bool) -> None:
        """The lock lasts as long as the process."""

    def release(self) -> None:
        self._lock.release()


class TableLease:
    """A row in a Delta table, which is all that a driver is sure to reach on an object store or in a catalog.

    A contender writes its claim and then reads the table, so of two at once at least one sees the other. The holder
    renews its claim from a thread. A claim that goes unrenewed for its term is evicted. Its holder may be alive after
    all, and anywhere in a commit, so it is first shut out of this table, and then by `shut_out` of the lake's others.
    """

    def __init__(
        self, engine: Engine, location: Location, seconds: float, shut_out: Callable[[str], None] = lambda holder: None
    ) -> None:
        self.holder, self._evicted = uuid.uuid4().hex, list[str]()
        self._engine, self._location = engine, replace(location, writer=self.holder)
        self._seconds, self._shut_out = seconds, shut_out
        self._renewed, self._lost = 0.0, False
        self._turn, self._stop = threading.Lock(), threading.Event()
        self._heart = threading.Thread(target=self._beat, name="groupscore-lease", daemon=True)

    def acquire(self) -> None:
        """Take the lease, or raise `LakeBusyError`."""
        self._outwait(has_claimed=False)
        try:
            self._write()
            if self._outwait(has_claimed=True):
                self._write()
            self._heart.start()
        except BaseException:
            self.release()
            raise

    def confirm(self, afresh: bool) -> None:
        """Raise `LakeBusyError` if the lease was lost. Unless `afresh`, a recent renewal is proof enough.

        A renewal that takes effect also proves that every commit before it did.
        """
        with self._turn:
            if afresh or time.time() - self._renewed > self._seconds / 2:
                self._renew()
        if self._lost:
            raise taken_over(self._location.address)

    def release(self) -> None:
        self._stop.set()
        with self._turn:
            try:
                self._engine.write(self._location, _CLAIMS.empty_table(), _CLAIMS, [self.holder])
            except LakeBusyError:
                pass  # it is another's already
            except Exception:
                log.warning("The lease could not be given back. It lapses in %g seconds.", self._seconds)

    def _claims(self) -> Claims:
        table = self._engine.fetch(self._location)
        return {row["holder"]: row for row in table.to_pylist()} if table else {}

    def _outwait(self, has_claimed: bool) -> bool:
        """Watch the other claims until each is withdrawn or has lapsed, and say whether any is to be evicted.

        Watching needs no agreement between clocks; only a claim that is two terms old is judged by its time.
        """
        watched: dict[str, tuple[float, float]] = {}
        while True:
            rivals = {holder: claim for holder, claim in self._claims().items() if holder != self.holder}
            if rivals and not watched:
                log.info("Waiting to see whether the run with the lease is alive.", extra={"event": "lease_wait"})
            live = []
            for holder, claim in rivals.items():
                renewed, since = watched.setdefault(holder, (claim["renewed"], time.monotonic()))
                # Of contenders that see each other's claims, the first by name stays and the rest withdraw.
                if claim["renewed"] != renewed or (has_claimed and holder < self.holder):
                    raise busy(self._location.address)
                if time.monotonic() - since <= claim["seconds"] and time.time() - renewed <= 2 * claim["seconds"]:
                    live.append(claim["seconds"])
            if not live:
                for holder in rivals:
                    self._evict(holder)
                return bool(rivals)
            time.sleep(min(_LONGEST_PAUSE, min(live) / _RENEWALS_IN_A_TERM))

    def _evict(self, holder: str) -> None:
        """Its claim stays until our next write, so if we are killed here, the next run shuts it out in turn."""
        if table := self._engine.upkeep(self._location):
            table.shut_out(holder)
        self._shut_out(holder)
        self._evicted.append(holder)

    def _write(self) -> None:
        now = time.time()
        values = (self.holder, self.holder, " ".join(self._evicted), now, float(self._seconds))
        claim = pa.table([[value] for value in values], schema=_CLAIMS)
        self._engine.write(self._location, claim, _CLAIMS, [self.holder, *self._evicted])
        self._renewed = now

    def _renew(self) -> None:
        if self._lost:
            return
        try:
            self._write()
        except LakeBusyError:
            self._lost = True
            return
        claims = self._claims()
        took_effect = self.holder in claims and claims[self.holder]["renewed"] == self._renewed
        self._lost = not took_effect or any(self.holder in each["evicted"] for each in claims.values())

    def _beat(self) -> None:
        while not self._stop.wait(self._seconds / _RENEWALS_IN_A_TERM):
            # If renewals keep failing, `confirm` tries one itself and raises the cause.
            with self._turn, contextlib.suppress(Exception):
                if not self._stop.is_set():
                    self._renew()
