"""Have the real DSH record the demo's sample into dshslim/sample: a week of a small bakery's paperwork.

The conversation is model-written and the bakery is made up. The ledgers are there to fill the context, as files do.
"""

from __future__ import annotations

import random
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.rig import FIXTURES, call, recording, say
from tests.rig.driver import window
from tests.rig.stage import Stage, staged

ID = "bakery"
SAMPLE = FIXTURES.parent / "dshslim" / "sample"
GOODS = ("sourdough", "rye loaf", "baguette", "croissant", "cinnamon bun", "lemon tart", "oat biscuit", "focaccia")

# A request, the ledger that is read for it, the answer, and what DSH's summary says of it.
TURNS = """
I run a small bakery. Help me with the books, and keep your answers short.||Gladly. Where shall we start?|The user runs a bakery and wants short answers.
Our flour comes from Harrow Mill. They deliver on Tuesdays before six.||Noted: Harrow Mill, Tuesdays before six.|
What sold best in January?|january|Sourdough and croissants brought in the most.|
And how did February go?|february|Much like January, with a quiet second week.|We went through the sales, month by month.
Which day should we close?|march|Monday. It is the slowest day in March too.|
Fine, we close on Mondays from April.||I will leave Mondays out of every plan.|The shop closes on Mondays.
How much do we throw away?|waste|Mostly baguettes, which are left over after three o'clock.|
Give me three ways to waste less.||1. Bake baguettes twice a day. 2. Sell at half price after four. 3. Make croutons.|
Take 1 and 3.||Two bakes a day, and croutons from what is left.|Baguettes are baked twice a day; leftovers become croutons.
Check the cafe's standing order.|cafe|They take something every day, and have paid up to last week.|
The cafe's owner is allergic to sesame.||I will flag sesame on anything that goes to the cafe.|No sesame for the cafe.
Is the market stall worth it?|market|Yes, on Saturdays. The weekday stall barely covers its fee.|
Drop the weekday stall, then.||Done. Saturdays only.|The market stall is on Saturdays only.
Did closing on Mondays hurt?|april|No. Tuesdays picked up most of the difference.|
Butter has gone up again. What now?|pastry|Croissants feel it most. Twenty pence more would cover it.|
Raise them by twenty pence.||The new price starts next week.|Croissants cost twenty pence more.
Thanks, that helps.||Any time.|
How was May?|may|Steady. Nobody seems to mind the price of croissants.|
Who ordered for the school fair?|school|The parents' committee, for collection on Friday.|
Write a sign for the window.||Fresh baguettes at seven and at noon. Closed on Mondays.|
Look at June for me.|june|Lemon tarts do well in warm weather. Bake a tray more.|
Can we afford a second oven?|summer|If the autumn is like the summer, yes, by November.|
Remind me of that in October.||I have put it in the plan for October.|A second oven is to be decided in October.
What is left for this week?||Put up the sign, and get the school's order ready for Friday.|
"""  # noqa: E501


def ledger(rng: random.Random) -> str:
    sales = (f"day {1 + row // 8},{GOODS[row % 8]},{rng.randint(5, 60)} sold" for row in range(rng.randint(190, 250)))
    return "\n".join(["day,item,count", *sales, ""])


def play(stage: Stage) -> None:
    notes = []
    with stage.running(window(28_000)) as dsh:
        for number, line in enumerate(TURNS.strip().splitlines()):
            request, name, answer, note = line.split("|")
            reads = [[call("read", file_path=str(stage.write(f"{name}.csv", ledger(stage.rng))))]] if name else []
            dsh.model.summaries.clear()
            dsh.model.summaries.extend([[say("\n- ".join(["## Summary", *notes]))]] * 3)
            dsh.turn(ID, request, *reads, [say(answer)])
            notes += [note] if note else []
            if number == 0:
                dsh.append(
                    ID, "session/title", {"title": "The bakery's books", "messageSeqs": [], "source": {"kind": "user"}}
                )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        with staged(ID, Path("/tmp/bakery"), home) as stage:
            play(stage)
        shutil.copy(recording(ID, home), SAMPLE)
        shutil.copyfile(next(home.glob(f"storages/**/{ID}.json")), SAMPLE / "cache.json")


if __name__ == "__main__":
    main()
