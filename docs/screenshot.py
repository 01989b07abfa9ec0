"""Makes docs/inspector.png: `python -m docs.screenshot`.

The tokenizer, prompt, grammar and parser are Kimi K3's. The reply is scripted, as the page's header says.
"""

from pathlib import Path

from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.serving import live, scripted_service

REPLY = (
    "They want Lisbon's weather in celsius, and get_weather takes both.<|close|>think<|sep|>"
    "<|open|>response<|sep|>Let me check.<|close|>response<|sep|>"
    '<|open|>tools<|sep|><|open|>call tool="get_weather" index="1"<|sep|>'
    '<|open|>argument key="city" type="string"<|sep|>Lisbon<|close|>argument<|sep|>'
    '<|open|>argument key="unit" type="string"<|sep|>celsius<|close|>argument<|sep|>'
    "<|close|>call<|sep|><|close|>tools<|sep|><|close|>message<|sep|><|end_of_msg|>"
)


def main():
    with live(scripted_service("kimi_k3", REPLY, name="Kimi K3's tokenizer")) as url, chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 880}, device_scale_factor=1.5)
        page.goto(url)
        expect(page.locator("#mode")).to_have_text("mode: think", timeout=60_000)
        page.click("#run")
        expect(page.locator("#verdict")).to_have_text("Valid", timeout=60_000)
        page.screenshot(path=Path(__file__).with_name("inspector.png"))


if __name__ == "__main__":
    main()
