"""Rendering never changes what a figure means."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.rendering import display_message, display_messages, on_all_platforms


@on_all_platforms
@pytest.mark.parametrize(
    "text",
    [
        "2%*10000/(5*$1.5)",
        "5€*-2*.5 and qty*price*(1-fee) and 价格*数量*杠杆",
        "2 *3 and 4* 5, 2***3 and 4***5",
        "5$ + 2$ = 7$, $5 + $2 = $7",
        "x**2 + y**2, (1+r)**n * (1+g)**n, 2**-1 + 2**-2, 2€**2**-2",
        "5~~10 or 20~~30, ~5% to ~10%",
        ">5% drawdown\n> $1,000 loss\n>= 3 losses\n> -2R",
        "# of trades: 12\n# Wins: 7",
        "+ 250.00\n- 80.00\n= 170.00",
        "1000\n- 80.00 fees\n* 2",
        "gross\n+ rebates\n- fees",
        "250\n-\n80\n=\n170",
        "$5 to $10, $5-$10, 5$ or 10$, $AAPL and $MSFT, $$5 and $$6",
        "C:\\to\\in and dir\\times",
    ],
)
def test_figure_is_displayed_as_written(platform, text):
    assert display_message(platform, text) == (text, [], [])


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("- >5% drawdown\n- Other", "• >5% drawdown\n• Other"),
        ("- AAPL\n- 10 shares\n- -80", "• AAPL\n• 10 shares\n• -80"),
        ("- AAPL\n- $80.00", "• AAPL\n- $80.00"),
        ("> 1. First\n> 2 more", "1. First\n2 more"),
        ("- [ ] Review\n- [x] Log", "☐ Review\n✓ Log"),
        ("a<br>b<BR />c", "a\nb\nc"),
        ("\n    **2** * 3\n\nText", "**2** * 3\n\nText"),
        (r"$5 to $10 $\rightarrow$ \(\approx 2 \times 40\)", "$5 to $10 → ≈ 2 × 40"),
        (r"$5 \to $10, or $5 \approx 4 euros and 10$", "$5 → $10, or $5 ≈ 4 euros and 10$"),
        (r"Risk $R$ is $\$1{,}000 \times 2\% = \$20$", "Risk R is $1,000 × 2% = $20"),
        (r"$$\text{Size} = \frac{a - b}{2 \cdot 3} + \frac{1}{2}$$", "Size = (a - b)/(2 · 3) + 1/2"),
        (r"\(2\frac{1}{2} + 1/\frac{a}{b} + \frac{1}{2}^3\)", "2(1/2) + 1/(a/b) + (1/2)^3"),
        (r"\(\sigma\sqrt{252} \le \left(1+r\right)^{n-1} x_{i}2\)", "σ√252 ≤ (1+r)^(n-1) x_(i)2"),
        (r"$2+2=4$, $\frac12$, $45^\circ$", "2+2=4, 1/2, 45°"),
        ("So:\n\\[\n250\n- 80\n\\]", "So:\n250 - 80"),
        (r"$\binom{5}{2}$ `$\pi$` \(note\)", r"\binom{5}{2} $\pi$ (note)"),
    ],
)
def test_model_syntax_is_converted(markdown, expected):
    assert display_message("telegram", markdown).text == expected


@on_all_platforms
@pytest.mark.parametrize(
    ("markdown", "bold_text"),
    [
        ("**止损：**跌破", "止损："),
        ("设置**“止损”**为95", "“止损”"),
        ("盈利**+5%**左右", "+5%"),
        ("**Stop:**95", "Stop:"),
        ("**Stop: **95", "Stop:"),
        ("**Total**(net)", "Total"),
        ("**P&L**-$80", "P&L"),
    ],
)
def test_bold_needs_no_adjacent_space(platform, markdown, bold_text):
    displayed = display_message(platform, markdown)
    assert displayed.text == markdown.replace("**", "")
    assert [text.strip() for text in displayed.get_styled_texts("bold")] == [bold_text]


operands = st.builds(
    str.format,
    st.sampled_from(["{}", "-{}", "+{}", "${}", "-${}", "{}%", "{}€", "({})", "(-{})", "{}R", "~{}"]),
    st.sampled_from(["2", "10000", "1.5", "1,200.50", ".25"]),
)
operators = st.sampled_from([*"*/+-=<>^×", "**", ">=", " * ", " - ", " + ", " > ", " = ", " ** "])
expressions = st.builds(
    lambda first, rest: first + "".join(map("".join, rest)),
    operands,
    st.lists(st.tuples(operators, operands), max_size=4),
)
# Each is the Markdown around an expression, and the part of it that is a sign or an operator.
CONTEXTS = [
    *[
        (context, "")
        for context in ("{}", "Risk is {} here", "止损{}元", "- Risk {}", "## Risk {}", "> Risk {}")
    ],
    *[(context, "") for context in ("`{}`", "```\n{}\n```", "**Risk:** {}", "a|b\n:-:|:-:\nc|{}")],
    ("+ {}", "+"),
    (">{}", ">"),
    ("- >{}", ">"),
    ("# of trades: {}", "#"),
]


@on_all_platforms
@given(st.lists(st.tuples(st.sampled_from(CONTEXTS), expressions), min_size=1, max_size=5))
def test_digits_signs_and_operators_survive_in_order(platform, blocks):
    markdown = "\n\n".join(context.format(expression) for (context, _), expression in blocks)
    displayed = re.sub(r"\s", "", "".join(message.text for message in display_messages(platform, markdown)))
    for (_, sign), expression in blocks:
        expected = expression.replace(" ", "")
        pattern = re.escape(sign) + "[a-z:]*" + re.escape(expected)
        match = re.search(pattern, displayed)
        assert match
        displayed = displayed[match.end() :]
