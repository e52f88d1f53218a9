import pytest

from tests.support.rendering import display_message, display_messages, on_all_platforms, reject_url

URL = "https://example.com/a"


@on_all_platforms
@pytest.mark.parametrize(
    ("markdown", "text"),
    [
        (f"[docs]({URL})", f"docs ({URL})"),
        (f'[docs]({URL} "Title").', f'docs ({URL} "Title").'),
        (f"![chart]({URL})", f"chart ({URL})"),
        (f"[docs]({URL})too", f"docs ({URL}) too"),
        (f"[{URL}]({URL})", URL),
        (f"<{URL}>", URL),
        (f"**{URL}**, see", f"{URL}, see"),
        (f"[1]: {URL}", f"[1]: {URL}"),
        (f"a|b|c|d|e\n-|-|-|-|-\n1|2|3|4|{URL}", f"a: 1\nb: 2 | c: 3 | d: 4 | e: {URL}"),
    ],
)
def test_link_displays_its_target_and_is_clickable_only_if_allowed(platform, markdown, text):
    for url_filter in (None, URL.__eq__):
        displayed = display_message(platform, markdown, url_filter=url_filter)
        assert displayed.text == text
        assert [(label.rstrip(")."), url.rstrip(").")) for label, url in displayed.links] == [(URL, URL)]
    filtered = display_message(platform, markdown, url_filter=reject_url)
    assert filtered.links == []
    assert URL in "".join(filtered.get_styled_texts("code") + filtered.get_styled_texts("pre"))


@on_all_platforms
@pytest.mark.parametrize("url", ["https://example.com/_a_/*b*/c", "https://example.com/Put_(option)"])
def test_bare_url_is_not_parsed_as_markdown(platform, url):
    assert display_message(platform, f"See {url}.").links == [(url, url)]


@on_all_platforms
@pytest.mark.parametrize(
    ("markdown", "address"),
    [
        ("evil.com/?q=1", "evil.com/?q=1"),
        ("evil.c**om**", "evil.com"),
        ("evil&#46;com", "evil.com"),
        ("(10.0.0.1/x)", "10.0.0.1/x"),
        ("owner@evil.com", "owner@evil.com"),
        ("@evil_bot", "@evil_bot"),
        ("/lock", "/lock"),
        (f"{URL}?secret", f"{URL}?secret"),
        (f"{URL}**secret**", f"{URL}secret"),
    ],
)
def test_rejected_address_is_code(platform, markdown, address):
    displayed = display_message(platform, f"Tap {markdown} now", url_filter=URL.__eq__)
    assert (displayed.get_styled_texts("code"), displayed.links) == ([address], [])


@on_all_platforms
@pytest.mark.parametrize(
    "url", ["tg://resolve?domain=x", "ftp://a.com", "https://bank.com@evil.com", "https://аpple.com"]
)
def test_only_an_unambiguous_web_url_is_a_link(platform, url):
    assert display_message(platform, url) == (url, [("code", url)], [])


def test_combining_mark_that_telegram_removes_does_not_bypass_the_filter():
    assert display_message("telegram", "evil.c\u030aom", url_filter=reject_url) == (
        "evil.com",
        [("code", "evil.com")],
        [],
    )


@on_all_platforms
def test_prose_is_not_detected_as_an_address(platform):
    text = "Up 1.5%, e.g. EUR/USD and/or gold...maybe. 今天很好。明天也好。"
    assert display_message(platform, text, url_filter=reject_url) == (text, [], [])


@on_all_platforms
def test_split_url_is_not_a_link(platform):
    url = f"{URL}/{'x' * 5000}"
    displayed = display_messages(platform, f"{url[:4000]} {url[:1999]}")
    assert {target for message in displayed for _, target in message.links} <= {url[:1999]}
    assert "".join(message.text for message in displayed).replace(" ", "") == url[:4000] + url[:1999]
