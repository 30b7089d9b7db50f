"""Detect whether a prompt corrects the agent, from its text and from the event before it.

The rules match the output of `_normalize_words`: lower case, no apostrophes, and one space on each
side of every word and punctuation mark. "." ends a sentence or a line, and "," ends a clause.
"""

import re
from collections.abc import Sequence
from functools import cache

from unspool.core.model.thread import Body, Item, Kind, PrecedingEvent

_MAX_PROMPT_CHARS = 512
# Weak signals count only this near the start: in a long text they also occur by coincidence.
_MAX_WEAK_SIGNAL_CHARS = 140


_FENCED_CODE = r"(?s)```.*?(```|\Z)"
# Pasted output extends from a characteristic first line to the next blank line.
_PROGRAM_OUTPUT = (
    r"(?m)^ *([$❯⏺⎿] |===|---|@@|traceback|(\w*error|fatal|panic|warning|fail\w*)[:\[]"
    r"|\[?\d[\d/-]+[t :]\d\d|\w+=\S|[\w./-]+:\d+).*(\n.+)*"
)
_JSON = r'\{".*'
_CODE_LINE = r"(?m)^(\t|  +[^\s*\d-]|[>+]|//|# ).*|^.*([{}]|\);)$"
_QUOTED_TEXT = r"`[^`\n]*`|\"[^\"\n]*\"|(?<!\w)'[^'\n]*'(?!\w)"
_TOKEN = r"\w+(?:[./-]\w+)*|[.!?\n]|[,;:(—–]| - "
_NORMALISED_PUNCTUATION = {"!": ".", "\n": ".", " - ": ",", **dict.fromkeys(";:(—–", ",")}
_REMEMBER_MARKER = r"(?m)^\s*!remember\b|\s!remember\W*$"

_HESITATION = "h+m+|u+[hm]+|e+r+m*|e+h+|ugh|huh|wait|oops"
_LEADING_FILLER = rf"(?:(?:{_HESITATION}|ok|okay|oh|ah|well|so|and|also|please|actually|[.,]) )*"
_CLAUSE_START = r"(?:[.,?]|but|and|please|just|(?:can|could) (?:you|we)|lets) "
_NEGATION = "not|dont|doesnt|didnt|isnt|arent|wasnt|werent|hasnt|havent|cant|wont|shouldnt|wouldnt"
_APPROVAL = "fine|ok|okay|good|great|alright|correct|right|all|enough|it"
_CONTINUE_REQUEST = "go ahead|go on|carry on|continue|proceed|resume|try again|retry|commit|push"

# A prompt prefix that agrees, selects an option, declines an offer or tells the agent to continue.
_AGREEMENT = (
    r"(?:(?:no|nope|nah|sorry) (?:[.,] )?)?(?:just )?"
    rf"(?:{_CONTINUE_REQUEST}|thanks|thank you|yes|yeah|yep"
    rf"|sure|great|perfect|cool|nice|agreed|lgtm|(?:thats|its|that is|looks|sounds) (?:{_APPROVAL})"
    r"|(?:lets (?:do|go with) )?(?:option \w|\d|[a-d] (?:[.,]|is|for))) "
)
# A hypothetical clause, or one that requests a check, makes no claim about the agent's work.
_CONDITION = (
    r"(?:if|whether|unless|in case|make sure|ensure|check|verify|so (?:that|it))(?: [^ .,?]+)*"
)
_SPECULATION = r"wonder\w*|what if|maybe|not sure|curious|explain|question ,|in theory|i guess"

# Strong signals, by name. Prefix rules match at the start of the prompt, and phrase rules anywhere.
_PREFIX_RULES = {
    "no": r"(?:no+|nope|nah?) (?!problem|worries|rush|need|idea|preference|more |[.,] $|$)"
    r"|(?:not (?:quite|really|exactly|like|that|this|the|what|there)|wrong|almost|nearly) "
    r"|(?:thats not|that is not|that isnt) (?!bad|a problem|urgent|important)",
    "stop": r"(?:stop|hold on|hang on) (?:[.,]|$|\w+ing |(?:that|it) (?:[.,]|$))",
    "don't": r"(?:dont|do not|never) (?!forget|worry|hesitate|mind|know|care|we |you )"
    r"|(?:lets|(?:can|could) (?:we|you)) not "
    r"|i (?:dont|do not) (?:want|think (?:thats|that is|this|it|its)) ",
    "instead": r"instead ",
    "meant": r"(?:sorry|i mean|i thought|i do (?:want|need)) "
    r"|actually (?:, )?(?:that|thats|this|it|its) ",
}
_PHRASE_RULES = {
    "undo": rf"{_CLAUSE_START}"
    r"(?:revert|undo|roll back|(?:put|change|roll) (?:it|that|this|them) back)",
    "wrong": r"(?:thats|its|is|are|youre|was|looks|seems) (?:\w+ )?(?:wrong(?! with)|incorrect)"
    r"|the wrong|wrong approach|(?:makes no|doesnt make) sense [.,?]|are you sure"
    r"|(?:not|isnt|arent) \w+ enough"
    r"|(?:not|isnt|arent) (?:\w+ly |quite )?(?:right(?! now)|correct|true|what (?:i|we))",
    "still broken": r"still (?:\w+ )?(?:fail|brok|break|crash|error|wrong|hang|happen|miss)\w*"
    rf"|still (?:{_NEGATION}|no|the same|see|seeing|get|getting|shows|showing|says|using)(?! sure)"
    r"|(?:its|is|are) still there|same (?:error|problem|issue|failure) (?:[.,]|again|as)"
    r"|(?:doesnt|didnt|does not|did not) (?:seem to )?(?:work|fix|help)|(?:not|isnt) working"
    r"|(?:has|that|this|change|fix) broken?|nothing (?:changed|happens|happened)"
    r"|i (?:dont|didnt|cant|havent|do not) seen?(?! why| how| a (?:reason|need|problem))",
    "you did": r"(?<!can )(?<!could )(?<!did )(?<!have )you (?:\w+ly |just |also )?"
    r"(?:missed|forgot|broke|ignored|skipped|deleted|removed|misunderstood|said|keep \w+ing|never"
    r"|didnt|did not|havent|shouldnt|should (?:not|have)|were (?:supposed|meant))",
    "why": rf"why (?:{_NEGATION}|\w+ing|(?:did|do|are|were|would|have) you)",
    "meant": r"i (?:meant|said|asked (?:for|you)|told you|didnt (?:ask|say|mean|want))|my point"
    r"|i (?:expected|was (?:expecting|asking|talking|referring))",
    "dislike": r"i (?:dont|do not) (?:\w+ly )?like|over-?(?:engineer|complicat)\w+"
    r"|(?:thats|its|is|are|looks|feels|way|bit|far) (?:\w+ly )?"
    r"(?:too \w+|to much|overkill|unnecessary|ugly|hacky|messy|confusing|awful|terrible)",
    "rule": r"from now on|going forward|next time ,|[.,] remember (?:that|to|,)"
    r"|(?:always|never) use|[.,] (?:always|never)(?! mind)",
}
# Weak signals. These words also occur in questions, agreement and speculation.
_CONTRAST_PREFIX = (
    r"(?:(?:\w+ )?(?:good|better|close|closer) (?:, )?)?but "
    r"|(?:isnt|arent|didnt|shouldnt|wasnt) (?:it|that|this|there|we|you|your) "
)
_STATEMENT_RULES = {
    "instead": r"instead|(?:id|would) (?:rather|prefer)|not (?:\w+ ){1,4}[.,] use"
    r"|(?<=\w )[.,] (?:\. )*not (?!sure|yet|now|worth|a problem|bad)\w+",
    "denial": rf"(?<=^ \. )(?!i |lets )(?:\w+ ){{1,5}}(?:{_NEGATION}|is missing|no longer)"
    r"(?! forget| worry| matter| care| a problem| bad)",
    "already": r"(?:we|theres|there is|there are) already",
    "meant": r"[.,] actually (?:that|thats|this|it|its)",
    "should be": rf"\. (?:it|that|this|they) should (?:not|be(?! (?:{_APPROVAL}) ))",
}
_HESITANT_PREFIX = (
    rf" \. (?:(?:{_HESITATION}) (?>(?:[.,] )*)(?!ok|yes|yeah|how|what|where|which|lets|$)"
    rf"|i (?:think|feel) (?:[\w,]+ ){{1,10}}(?:{_NEGATION}|no) )"
)
# A signal only after an interrupt or a tool error. Neither event is a signal by itself.
_MILD_DISAGREEMENT = rf"{_NEGATION}|no|never|still|already|anymore|but|i think"


def set_correction_signal(item: Item, body: Body, patterns: Sequence[re.Pattern[str]]) -> None:
    """Set `item.signal` if the user corrects the agent in `item`. `patterns` are the user's own."""
    if item.feedback:
        item.signal = "refusal reason"
    elif item.kind is Kind.PROMPT and item.after:
        item.signal = detect_correction_signal(body.text, PrecedingEvent(item.after), patterns)
    elif item.kind is Kind.PROMPT or item.by_user:
        # The agent runs a line that starts with "!" as a shell command, and records it without it.
        user_input = f"!{body.text}" if item.by_user else body.text
        item.signal = "remember" if has_remember_marker(user_input) else None


def has_remember_marker(text: str) -> bool:
    """Return whether a line of `text` starts or ends with `!remember`."""
    if "!" not in text[:_MAX_PROMPT_CHARS]:
        return False
    return bool(_compile_regex(_REMEMBER_MARKER).search(_strip_pasted_text(text)))


def detect_correction_signal(
    text: str, after: PrecedingEvent, patterns: Sequence[re.Pattern[str]] = ()
) -> str | None:
    """Return the name of the first signal that marks the prompt `text` as a correction, or None.

    `after` is the event before the prompt. `patterns` come from the user's settings: they add to
    the built-in rules, and are matched against the text in lower case.
    """
    if has_remember_marker(text):
        return "remember"
    prose = _strip_pasted_text(text)
    if any(pattern.search(prose) for pattern in patterns):
        return "pattern"
    words = _normalize_words(prose)
    if not words.strip(" .,?"):
        return None
    if _compile_prefix_rule(_AGREEMENT).match(words):
        return _find_phrase_signal(_PHRASE_RULES, words)
    if after is PrecedingEvent.REJECTED_TOOL:
        return "refused tool"
    for signal, rule in _PREFIX_RULES.items():
        if _compile_prefix_rule(rule).match(words):
            return signal
    return _find_phrase_signal(_PHRASE_RULES, words) or _find_weak_signal(words, after)


def _find_phrase_signal(rules: dict[str, str], words: str) -> str | None:
    """Return the name of the first of `rules` that matches `words` outside a conditional clause."""
    assertions = _compile_phrase_rule(_CONDITION).sub(" ", words)
    for signal, rule in rules.items():
        if _compile_phrase_rule(rule).search(assertions):
            return signal
    return None


def _find_weak_signal(words: str, after: PrecedingEvent) -> str | None:
    """Return the first weak signal in `words`, or None. A speculative prompt has none."""
    if _compile_phrase_rule(_SPECULATION).search(words):
        return None
    if _compile_prefix_rule(_CONTRAST_PREFIX).match(words):
        return "but"
    first_words = words[:_MAX_WEAK_SIGNAL_CHARS]
    if "?" not in words and (signal := _find_phrase_signal(_STATEMENT_RULES, first_words)):
        return signal
    if _compile_regex(_HESITANT_PREFIX).match(words):
        return "doubt"
    if after is PrecedingEvent.ANSWER:
        return None
    if _compile_phrase_rule(_MILD_DISAGREEMENT).search(first_words):
        return "interrupt" if after is PrecedingEvent.INTERRUPT else "after error"
    return None


def _strip_pasted_text(text: str) -> str:
    """Return the start of the prompt `text` in lower case, without pasted code and output."""
    prose = text[:_MAX_PROMPT_CHARS].lower().strip()
    prose = prose.replace("’", "'").replace("‘", "'").replace("“", '"').replace("”", '"')
    for pattern in (_FENCED_CODE, _PROGRAM_OUTPUT, _JSON, _CODE_LINE):
        prose = _compile_regex(pattern).sub("", prose)
    return prose


def _normalize_words(prose: str) -> str:
    """Return `prose` in the form that the rules match. Quoted text becomes the placeholder `_`."""
    unquoted = _compile_regex(_QUOTED_TEXT).sub(" _ ", prose).replace("'", "")
    tokens = _compile_regex(_TOKEN).findall(unquoted)
    words = [_NORMALISED_PUNCTUATION.get(token, token) for token in tokens]
    return " ".join(["", ".", *words, ""])


# The rules are compiled on first use, to keep the import of this module fast.
@cache
def _compile_regex(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


@cache
def _compile_prefix_rule(rule: str) -> re.Pattern[str]:
    return re.compile(f" {_LEADING_FILLER}(?:{rule})")


@cache
def _compile_phrase_rule(rule: str) -> re.Pattern[str]:
    return re.compile(f" (?:{rule}) ")
