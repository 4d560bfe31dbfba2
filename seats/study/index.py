"""A disposable SQLite view of the entries that this user has verified, and of their records."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec

from ...charter.state.records import Drop, Effect, Record
from ...ledger import merkle
from ...ledger.disk import Lock
from ...ledger.entry import Entry, Malformed, parse
from ...ledger.store import Store, Tip, segment_name

R = TypeVar("R", bound=Record)
T = TypeVar("T")

_SCHEMA = """
create table if not exists entries(
    number integer primary key, leaf blob, prefix integer, segment integer, start integer, length integer,
    seat text, kind text, nonce text);
create index if not exists by_prefix on entries(prefix);
create table if not exists segments(number integer primary key, first integer, mark text, tree blob);
create table if not exists records(key text primary key, value blob) without rowid;
create table if not exists memos(key text primary key, stamp text, value blob);
create table if not exists tip(only integer primary key, value blob);
"""
_PRIVATE = """
pragma locking_mode = exclusive; pragma journal_mode = memory; pragma synchronous = off;
pragma cache_size = -65536;
"""
_TABLES = ("entries", "segments", "records", "memos", "tip")
_PREFIX_DIGITS = 14
_CACHED_RECORDS = 20_000
_encode = msgspec.msgpack.Encoder().encode


class Stale(sqlite3.DatabaseError):
    """The index does not describe the ledger. Like a corrupt one, it is thrown away."""


@cache
def _decoder(kind: Any) -> Callable[[bytes], Any]:
    decode = msgspec.msgpack.Decoder(kind).decode

    def checked(data: bytes) -> Any:
        try:
            return decode(data)
        except (ValueError, TypeError) as error:
            raise Stale(str(error)) from None

    return checked


class Index:
    """The charter's `View`. Use it inside `transaction`, from one thread at a time."""

    def __init__(self, path: Path, store: Store, *, private: bool = False) -> None:
        """A `private` index is for this process alone and need not survive it, which makes it far quicker."""
        self.path = path
        self._store = store
        self._db = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
        self._pending: dict[int, Entry] = {}
        self._rows: list[tuple[Any, ...]] = []
        self._dirty: dict[str, Record | None] = {}
        # How often entries have been taken back out of the view.
        self.rewinds = 0
        self._forget()
        try:
            if private:
                self._db.executescript(f"{_PRIVATE} {_SCHEMA}")
            else:
                self._prepare()
        except BaseException:
            self._db.close()
            raise

    def _prepare(self) -> None:
        if not self._db.execute("select 1 from sqlite_master where name = 'tip'").fetchone():
            # Switching to WAL does not wait for other processes, so they take turns at it.
            with Lock.at(self.path.parent / "lock").hold():
                self._db.executescript(f"pragma journal_mode = wal; begin immediate; {_SCHEMA} commit;")
        self._db.executescript("pragma synchronous = normal; pragma cache_size = -32768")

    def _forget(self) -> None:
        self.tip = Tip()
        self.rewinds += 1
        self._stored_tip: bytes | None = None
        self._cache: dict[str, Record | None] = {}

    def close(self) -> None:
        self._db.close()

    @staticmethod
    def delete(path: Path) -> None:
        for suffix in ("", "-wal", "-shm"):
            Path(f"{path}{suffix}").unlink(missing_ok=True)

    def copy_to(self, other: "Index") -> None:
        self._db.backup(other._db)
        other._forget()

    @contextmanager
    def transaction(self, *, writing: bool = False) -> Iterator[None]:
        """One consistent view, whatever other processes add. On an exception nothing is kept."""
        if self._db.in_transaction:
            yield
            return
        self._db.execute("begin immediate" if writing else "begin")
        rewinds = self.rewinds
        try:
            row = self._db.execute("select value from tip").fetchone()
            if (stored := row[0] if row else None) != self._stored_tip:
                self.tip = _decoder(Tip)(stored) if stored else Tip()
                self._stored_tip, self._cache = stored, {}
            yield
            if self.rewinds != rewinds and not self._db.in_transaction:
                return
            if writing:
                self._flush()
                self._stored_tip = _encode(self.tip)
                self._db.execute("replace into tip values (0, ?)", (self._stored_tip,))
            self._db.execute("commit")
        except BaseException:
            with suppress(sqlite3.Error):
                self._db.execute("rollback")
            if writing:
                self._forget()
            raise
        finally:
            self._let_go()

    def roll_back(self) -> None:
        """End a writing transaction, keeping nothing of it."""
        self._db.execute("rollback")
        self._forget()

    def _let_go(self) -> None:
        self._pending, self._rows, self._dirty = {}, [], {}
        if len(self._cache) > _CACHED_RECORDS:
            self._cache = {}

    def clear(self) -> None:
        with self.transaction(writing=True):
            for table in _TABLES:
                self._db.execute(f"delete from {table}")
            self._forget()

    def add(self, entry: Entry, effects: Iterable[Effect]) -> None:
        """File the entry at `tip`. The caller then advances it."""
        body, tip = entry.body, self.tip
        prefix = int.from_bytes(entry.leaf[: _PREFIX_DIGITS // 2])
        place = (tip.segment, tip.offset, len(entry.line))
        self._rows.append((body.index, entry.leaf, prefix, *place, body.seat, body.kind, body.nonce))
        self._pending[body.index] = entry
        if tip.offset == 0:
            opening = (tip.segment, body.index, _encode(tip.tree))
            self._db.execute("replace into segments values (?, ?, '', ?)", opening)
        for effect in effects:
            if isinstance(effect, Drop):
                key = f"{effect.table.__name__}:{effect.key}"
                self._cache[key] = self._dirty[key] = None
            else:
                key = f"{type(effect).__name__}:{effect.key}"
                self._cache[key] = self._dirty[key] = effect

    def unload(self) -> None:
        """Free the memory of what was added, once its lines are in the ledger's files."""
        self._flush()
        self._let_go()

    def _flush(self) -> None:
        if self._rows:
            self._db.executemany("insert into entries values (?, ?, ?, ?, ?, ?, ?, ?, ?)", self._rows)
        if kept := [(key, _encode(record)) for key, record in self._dirty.items() if record]:
            self._db.executemany("replace into records values (?, ?)", kept)
        if len(kept) < len(self._dirty):
            dropped = [(key,) for key, record in self._dirty.items() if not record]
            self._db.executemany("delete from records where key = ?", dropped)
        self._rows, self._dirty = [], {}

    def _query(self, sql: str, *parameters: object) -> list[Any]:
        self._flush()
        return self._db.execute(sql, parameters).fetchall()

    # The ledger's files as they were when last verified.

    def marks(self, start: int) -> dict[int, str]:
        return dict(self._query("select number, mark from segments where number >= ?", start))

    def set_mark(self, segment: int, mark: str) -> None:
        self._db.execute("update segments set mark = ? where number = ?", (mark, segment))

    def tip_before(self, segment: int) -> Tip:
        """Where a file starts."""
        rows = self._query("select first from segments where number = ?", segment)
        return Tip(self._tree_at(rows[0][0] if rows else self.size), segment)

    def _tree_at(self, size: int) -> merkle.Tree:
        """From the tree as it stood at the start of that entry's file."""
        ((_, stored),) = self._query("select max(number), tree from segments where first <= ?", size)
        tree: merkle.Tree = _decoder(merkle.Tree)(stored) if stored else merkle.Tree()
        for leaf in self._leaves(tree.size, size):
            tree.append(leaf)
        return tree

    def leaves_in(self, segment: int) -> list[bytes]:
        firsts = [
            row[0] for row in self._query("select first from segments where number >= ? limit 2", segment)
        ]
        return self._leaves(*[*firsts, self.size, self.size][:2])

    # The view.

    @property
    def size(self) -> int:
        return self.tip.tree.size

    def get(self, table: type[R], key: str = "") -> R | None:
        key = f"{table.__name__}:{key}"
        if key not in self._cache:
            row = self._db.execute("select value from records where key = ?", (key,)).fetchone()
            self._cache[key] = _decoder(table)(row[0]) if row else None
        return self._cache[key]  # type: ignore[return-value]

    def scan(self, table: type[R], prefix: str = "") -> list[R]:
        start, decode = f"{table.__name__}:{prefix}", _decoder(table)
        rows = self._query(
            "select value from records where key >= ? and key < ?",
            start,
            start[:-1] + chr(ord(start[-1]) + 1),
        )
        return [decode(value) for (value,) in rows]

    def entries(self, indices: Iterable[int]) -> Iterator[Entry]:
        wanted = sorted(set(indices))
        stored = [index for index in wanted if index not in self._pending]
        for start in range(0, len(stored), 500):
            batch = stored[start : start + 500]
            slots = ",".join("?" * len(batch))
            sql = f"select leaf, segment, start, length from entries where number in ({slots})"
            rows = self._db.execute(f"{sql} order by number", batch).fetchall()
            try:
                found = [parse(line) for line in self._store.read_lines([row[1:] for row in rows])]
            except (Malformed, FileNotFoundError, TypeError) as error:
                raise Stale(str(error)) from None
            if [entry.leaf for entry in found] != [row[0] for row in rows] or len(rows) != len(batch):
                raise Stale("an entry is not what was verified")
            yield from found
        yield from (self._pending[index] for index in wanted[len(stored) :])

    def locate(self, entry_id: str) -> int | None:
        return next(iter(self.starting_with(entry_id)), None)

    # Look-ups beyond the view.

    def starting_with(self, digits: str) -> list[int]:
        """Up to two entries whose id starts with these hex digits."""
        low, high = (int(digits[:_PREFIX_DIGITS].ljust(_PREFIX_DIGITS, fill), 16) for fill in "0f")
        sql = "select number from entries where prefix between ? and ? and hex(leaf) like ? limit 2"
        return [row[0] for row in self._query(sql, low, high, f"{digits}%")]

    def with_nonce(self, seat: str, nonce: str, since: int) -> int | None:
        rows = self._query(
            "select number from entries where number >= ? and nonce = ? and seat = ?", since, nonce, seat
        )
        return rows[0][0] if rows else None

    def select(
        self, *, kind: str | None, seat: str | None, start: int, stop: int, last: int | None
    ) -> list[int]:
        sql = """select number from entries where number >= ? and number < ?
                 and kind = coalesce(?, kind) and seat = coalesce(?, seat) order by number desc limit ?"""
        return [
            row[0]
            for row in reversed(self._query(sql, start, stop, kind, seat, -1 if last is None else last))
        ]

    def root_at(self, size: int) -> str:
        """The root of the first `size` entries is what the next one signed."""
        return self.tip.tree.root().hex() if size == self.size else next(self.entries([size])).body.prev

    def where(self, number: int) -> str:
        """An entry's file and line."""
        ((segment, first),) = self._query("select max(number), first from segments where first <= ?", number)
        return f"{segment_name(segment)}, line {number - first + 1}"

    def subtree(self, start: int, stop: int) -> bytes:
        """The root of a node of the tree. One leaf short of its end, its peaks are the whole tree's last."""
        peaks, size = self._tree_at(stop - 1).peaks, stop - 1 - start
        part = merkle.Tree(size, peaks[len(peaks) - size.bit_count() :])
        part.append(*self._leaves(stop - 1, stop))
        return part.root()

    def _leaves(self, start: int, stop: int) -> list[bytes]:
        return [
            row[0]
            for row in self._query("select leaf from entries where number >= ? and number < ?", start, stop)
        ]

    def recall(self, key: str, stamp: str, kind: type[T]) -> T | None:
        """Something worked out earlier, if its `stamp` has not changed."""
        rows = self._query("select value from memos where key = ? and stamp = ?", key, stamp)
        return _decoder(cast(Any, kind))(rows[0][0]) if rows else None

    def memorize(self, key: str, stamp: str, value: object) -> None:
        """Outside any reading transaction, which SQLite could not turn into a writing one."""
        self._db.execute("replace into memos values (?, ?, ?)", (key, stamp, _encode(value)))
