"""A made-up conversation that a person can read, for the chat view."""

import random

from tests.builder import Log
from tests.rig import log_path
from tests.rig.content import Words

ID, LAST_WORDS = "trip", "Leave the guesthouse by 8:40"
_TALK = (
    ("Help me plan ten days in Yunnan in April, for two.", "Kunming, Dali and Lijiang fit well, all by train."),
    ("Our budget is 12,000 yuan, without the flights.", "That allows about 400 yuan a night for rooms."),
    ("Remember that my mother cannot eat peanuts.", "Noted. I will flag dishes with peanuts or peanut oil."),
    ("We booked the Lakeside Guesthouse in Dali, booking DL-4471.", "I put it down for 12 to 15 April."),
    ("Skip Shangri-La, the altitude worries her.", "Then those two days go to Shaxi."),
    ("Which train do we take to Lijiang?", f"The 9:52 from Dali. {LAST_WORDS}."),
)


def store_trip(home, workspace):
    """Six turns, three days apart, each with a long file that was read."""
    log, words = Log(id=ID, cwd=str(workspace)), Words(random.Random(1))
    for asked, answer in _TALK:
        log.time += 3 * 86_400_000
        with log.exchange(asked, answer):
            log.tool(words.english(30_000), "read", '{"file_path": "guide.md"}')
    log.add("session/title", title="Ten days in Yunnan", messageSeqs=[], source={"kind": "user"})
    return log.write(log_path(home, log.header))
