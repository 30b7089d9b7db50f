"""Words that are ignored when texts are compared, with one list for each kind of text.

The lists cannot be merged: `not` is noise in an issue, but it is the point of a correction.
"""

# ruff: noqa: SIM905

# For chat messages. Apostrophes are removed before the lookup.
CONVERSATION_STOP_WORDS = frozenset(
    """a actually again already also an and are as at be but can could do for here hmm i im in is it
    its just lets me my no nope now of ok okay on our please really remember said so that thats the
    there these this those to told us was we would you your youre""".split()
)
# For issue files. The last four words are the prefixes of issue ids.
ISSUE_STOP_WORDS = frozenset(
    """and are been but can for from had has have into not that the then this was were when which
    will with bug enh epic feat""".split()
)
# For the descriptions of skills, whose keywords have at least four letters.
SKILL_STOP_WORDS = frozenset(
    """about after also asks before code could does each file files from have into just like make
    more need only other should skill some than that their them then there these they this used
    user uses using want wants what when where which will with would your""".split()
)
