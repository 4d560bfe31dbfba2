"""An evaluation's rows, from a file to their means and sums."""

import hashlib
import json
import math
import random
from pathlib import Path

import pytest

from seatledger.charter import InputError
from seatledger.charter.entries.values import encode
from seatledger.charter.plans.plan import Items
from seatledger.engine.reading.blocks import in_blocks
from seatledger.engine.reading.item_rows import item_blocks
from seatledger.engine.reading.items import MOST_GROUPS, answered
from seatledger.engine.reading.sources import Source

PLAN = Items(id="q", cluster="topic")
ROWS = [
    {"q": 1, "topic": "dates", "correct": True, "score": 0.5, "reply": "a, b"},
    {"q": 2, "topic": "dates", "correct": False, "score": 1.5, "reply": "c"},
    {"q": 3, "topic": "sums", "correct": True, "score": 4, "reply": "é"},
]
CSV = 'q,topic,correct,score,reply\n1,dates,True,0.5,"a, b"\n2,dates,False,1.5,c\n3,sums,True,4,é\n'


def read(rows, plan=PLAN, wanted=("correct", "score"), **options):
    """`rows` are a list of them, or a file."""
    if isinstance(rows, Path):
        blocks = item_blocks([Source(rows, rows.name)], plan, wanted[0], **options)
    else:
        blocks = ((1, block) for block in in_blocks(enumerate(rows)))
    return answered(blocks, plan, wanted).numbers


def test_means_are_of_numbers_and_booleans_and_sums_only_of_what_is_judged():
    found = read(ROWS, PLAN, ["correct"])
    assert found.values == {"correct": 2 / 3, "score": 2}
    assert sorted(zip(found.items.sizes, found.items.sums["correct"], strict=True)) == [(1, 1), (2, 1)]
    assert list(found.items.sums) == ["correct"]


def test_a_cluster_is_not_split_by_its_spelling():
    assert read([ROWS[0] | {"topic": "Dates "}, *ROWS[1:]]).items == read(ROWS).items


def test_a_point_beside_decimal_commas_is_not_guessed_at(tmp_path):
    file = tmp_path / "rows.csv"
    file.write_text("q;topic;correct;score\n1;a;1;0,5\n  \n2;b;0;1200\n")
    assert read(file).values["score"] == 600.25
    file.write_text(file.read_text().replace("1200", "1.200"))
    with pytest.raises(InputError, match="may part thousands"):
        read(file)


def test_the_set_is_that_of_ids_and_clusters_in_any_order():
    assert read(ROWS[::-1]).items == read(ROWS).items
    others = [ROWS[:2], [*ROWS[:2], ROWS[2] | {"q": 4}], [*ROWS[:2], ROWS[2] | {"topic": "dates"}], ROWS]
    assert len({read(it).items.digest for it in others}) == 4


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rows.json", json.dumps(ROWS, indent=2).encode()),
        ("rows.jsonl", "\n".join(map(json.dumps, ROWS)).encode()),
        ("rows.csv", CSV.encode()),
        ("comment.csv", f"# asked on Monday\n{CSV}".encode()),
        (
            "keyed.json",
            json.dumps({row["q"]: row | {"q": None} for row in ROWS}).replace('"q": null, ', "").encode(),
        ),
        (
            "nested.json",
            json.dumps({"config": {"n": 3}, "models": [{"q": 1}], "log": {"rows": ROWS}}).encode(),
        ),
        ("excel.CSV", (CSV.replace("True", "TRUE") + ",,,,\n").replace("\n", "\r\n").encode("utf-8-sig")),
        ("german.csv", CSV.replace(",", ";").replace(".", ",").encode("cp1252")),
        ("unicode.tsv", CSV.replace(",", "\t").encode("utf-16")),
        ("pandas.csv", "".join(f"{at or ''},{it}\n" for at, it in enumerate(CSV.splitlines())).encode()),
    ],
)
def test_files_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read(tmp_path / name) == read(ROWS)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (ROWS[0] | {"correct": False}, "row 4 has the id of an earlier row, and another result"),
        ({"Q": 4, "topic": "sums", "correct": 1}, "row 4 has no 'q'; of its columns, did you mean 'Q'"),
        ({"q": 4, "correct": 1}, "row 4 has no 'topic'"),
        ({"q": 4, "topic": "sums", "correct": None}, "row 4 gives no number for 'correct'; it has None"),
        ({"q": 4, "topic": "sums", "correct": "yes"}, "it has 'yes'"),
    ],
)
def test_a_row_that_cannot_count_is_refused(row, message):
    with pytest.raises(InputError, match=message):
        read([*ROWS, row])


def test_a_damaged_line_is_refused_unless_the_run_was_cut_off(tmp_path):
    (file := tmp_path / "rows.jsonl").write_text(json.dumps(ROWS[0]) + '\n{"q": 2, "to')
    with pytest.raises(InputError, match="line 2"):
        read(file)
    assert read(file, cut_off=True) == read(ROWS[:1])


def test_repeats_gaps_and_nan_are_noted():
    again = read([*ROWS, ROWS[0]])
    assert (again.items, again.notes) == (read(ROWS).items, ["rows that repeat an item, and count once: 1"])
    gap = read([*ROWS, {"q": 4, "topic": "sums", "correct": 1}])
    assert (gap.values, "score among them" in gap.notes[0]) == ({"correct": 0.75}, True)
    broken = read([*ROWS, ROWS[0] | {"q": 4, "correct": math.nan}])
    assert math.isnan(broken.values["correct"])
    assert (list(broken.items.sums), broken.notes) == (["score"], ["correct is not finite in 1 of 4 rows"])


def test_several_columns_may_name_an_item():
    rows = [{"q": q, "try": n, "correct": n} for q in "ab" for n in (0, 1)]
    found = read(rows, Items(id=["q", "try"], cluster="q"))
    assert (found.values, found.items.sizes) == ({"correct": 0.5}, [2, 2])


def test_100_000_items_fit_an_entry():
    draw = random.Random(0)
    found = read(({"q": at, "correct": draw.random()} for at in range(100_000)), Items(id="q"))
    assert (found.items.clusters, sum(found.items.sizes), len(found.items.sizes)) == (
        10**5,
        10**5,
        MOST_GROUPS,
    )
    assert sum(found.items.sums["correct"]) / 10**5 == pytest.approx(found.values["correct"], rel=1e-8)
    assert len(encode(found.items)) < 5000


def test_columns_beyond_a_receipts_room_are_named():
    names = [f"c{at}" for at in range(12)]
    rows = [{"q": at, **dict.fromkeys(names, at / 7)} for at in range(300)]
    found = read(rows, Items(id="q"), names)
    assert "c0" in found.items.sums and len(encode(found.items.sums)) <= 16 << 10
    assert (found.notes[-1], len(found.values)) == ("c11 cannot be paired by item, for lack of room", 12)


def test_the_digest_and_the_groups_are_as_the_manual_defines_them():
    rows = [{"q": f'é"{at}', "topic": f"t {at % 300}", "correct": at % 3 == 0} for at in range(9000)]
    found = read(rows).items
    named = sorted((json.dumps([row["q"]]), row["topic"]) for row in rows)
    assert found.digest == hashlib.sha256(json.dumps(named).encode()).hexdigest()
    order = sorted({row["topic"] for row in rows}, key=lambda it: hashlib.sha256(ascii(it).encode()).digest())
    groups = [order[start::MOST_GROUPS] for start in range(MOST_GROUPS)]
    assert found.sums["correct"] == [
        sum(row["correct"] for row in rows if row["topic"] in it) for it in groups
    ]


def test_where_picks_one_filter_and_nothing_signs_their_average(tmp_path):
    rows = [{"q": q, "filter": it, "correct": it == "loose"} for q in (1, 2) for it in ("strict", "loose")]
    (file := tmp_path / "rows.json").write_text(json.dumps(rows))
    with pytest.raises(InputError, match="pick one with `where`"):
        read(file, Items(id="q"))
    assert read(file, Items(id="q", where={"filter": "strict"})).values == {"correct": 0}
    with pytest.raises(InputError, match="no row matches"):
        read(file, Items(id="q", where={"filter": "exact"}))


def test_graded_samples_of_a_question_are_its_mean():
    rows = [{"q": "a", "correct": grade} for grade in "CCCI"] + [{"q": "b", "correct": "I"}]
    with pytest.raises(InputError, match="values = "):
        read(rows, Items(id="q"))
    found = read(rows, Items(id="q", combine="mean", values={"C": 1, "I": 0}))
    assert (found.values, sorted(found.items.sums["correct"])) == ({"correct": 0.375}, [0, 0.75])


def test_a_later_attempt_adds_to_a_questions_samples_or_draws_them_again():
    def mean(earlier, later):
        blocks = [
            (attempt, block)
            for attempt, asked in ((1, earlier), (2, later))
            for block in in_blocks(enumerate({"q": q, "correct": attempt} for q in asked))
        ]
        return answered(blocks, Items(id="q", combine="mean"), ["correct"]).numbers.values["correct"]

    assert (mean("aab", "b"), mean("aab", "bb")) == (1.25, 1.5)
    with pytest.raises(InputError, match="retry --fresh"):
        mean("ab", "ab")


@pytest.mark.parametrize("summary", ["Total,2\n", "mean,0.5\nstd,0.58\n", "Average:,50\n", "accuracy,50.0\n"])
def test_a_row_that_sums_up_the_others_is_no_item(tmp_path, summary):
    (file := tmp_path / "rows.csv").write_text(rows := "q,ok\n1,1\n2,1\n3,0\n4,0\n")
    clean = read(file, Items(id="q"), ["ok"])
    file.write_text(rows + summary)
    found = read(file, Items(id="q"), ["ok"])
    assert (found.values, found.items, "sum up" in found.notes[0]) == (clean.values, clean.items, True)
    file.write_text(rows + "mean,1\n")
    assert read(file, Items(id="q"), ["ok"]).values == {"ok": 0.6}
    file.write_text(rows + "seconds,35\n")
    with pytest.raises(InputError, match="may sum them up"):
        read(file, Items(id="q"), ["ok"])
    file.write_text("q,ok\nkind,1\nmean,1\n")
    assert read(file, Items(id="q"), ["ok"]).items.clusters == 2


def test_one_of_several_lists_of_rows_can_be_picked(tmp_path):
    (file := tmp_path / "rows.json").write_text(json.dumps({"errors": ROWS[1:2], "results": ROWS}))
    with pytest.raises(InputError, match='_list = "results"'):
        read(file)
    assert read(file, Items(id="q", where={"_list": "results"})).values["correct"] == 2 / 3


def test_stray_quotes_in_lines_that_were_joined_with_tabs_lose_no_row(tmp_path):
    file = tmp_path / "rows.tsv"
    file.write_text('q\treply\tok\n1\t"Hello, he said\t1\n2\tno\t1\n3\tit is 5"\t0\n4\tx\t0\n')
    assert read(file, Items(id="q"), ["ok"]).items.clusters == 4
    file.write_text('q\treply\tok\n1\t"two\nlines"\t1\n2\tno\t0\n')
    assert read(file, Items(id="q"), ["ok"]).items.clusters == 2
