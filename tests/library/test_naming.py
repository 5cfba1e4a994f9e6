import pytest

from duale_tui.library.library import open_library
from tests.library.files import call, found, write

TERMS = "\n\n".join(
    f"{n}. Notice\n\nEither party may give notice of {n}0 days, at the agreed price." for n in range(1, 9)
)
NAMES = [
    "VirtualScopics,Inc_2010-EX-10.1.txt",
    "LIMEENERGYCO_1999.txt",
    "acme-lease.txt",
    "acme-nda.txt",
    "price-schedule.txt",
    "clients/Müller/signed.txt",
    "华为采购合同.txt",
    *(f"agreement-{number}.txt" for number in range(8)),
]


@pytest.fixture
async def library(tmp_path):
    async with open_library(write(tmp_path, dict.fromkeys(NAMES, TERMS)), data_dir=None) as opened:
        await opened.refresh()
        yield opened


@pytest.mark.parametrize(
    ("question", "named"),
    [
        ("How much notice does the virtualscopics contract need?", NAMES[:1]),
        ("Compare Lime Energy's notice with that of Virtual Scopics.", [NAMES[1], NAMES[0]]),
        ("What does Acme say?", NAMES[2:4]),
        ("Is there a notice period in our lease with Acme?", ["acme-lease.txt"]),
        ("Summarize the price schedule.", ["price-schedule.txt"]),
        ("When can Muller give notice?", [NAMES[5]]),
        ("华为的通知期是多久", [NAMES[6]]),
        ("Read @agreement-3.txt", ["agreement-3.txt"]),
        ("what does acme say?", NAMES[2:4]),
        ("When was it signed?", []),
        ("What price does the agreement give for 3 days of notice?", []),
    ],
)
async def test_a_document_is_named_by_words_that_set_it_apart(library, question, named):
    assert await library.named(question) == named


async def test_the_passages_of_a_named_document_come_first_and_leave_room_for_others(library):
    documents = [name for name, _ in await found(library, "How much notice must Lime Energy give?")]
    assert documents[:6] == [NAMES[1]] * 6
    assert len(documents) == 8


@pytest.mark.parametrize("wanted", ["VirtualScopics", "virtual scopics.pdf", "Scopiks"])
async def test_a_near_name_is_suggested(library, wanted):
    assert f"Did you mean {NAMES[0]}?" in (await call(library, "library_read", document=wanted)).output
