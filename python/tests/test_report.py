"""The report's script, in Chromium."""

import math
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

playwright = pytest.importorskip("playwright.sync_api")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as tools:
        yield tools.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )


@pytest.fixture
def report(browser, command):
    """Opens the report of a run, and fails if it logs an error or asks for anything."""

    @contextmanager
    def opened(run, **options):
        command("report", run)
        url = Path(run, "report.html").resolve().as_uri()
        page = browser.new_page(**options)
        complaints = []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda request: request.url == url or complaints.append(request.url))
        page.goto(url)
        yield page
        page.close()
        assert complaints == []

    return opened


def rows(page, table):
    return [row.locator("td").all_inner_texts() for row in page.locator(f"{table} tbody tr").all()]


@pytest.mark.parametrize(
    ("config", "text", "label"), [("small.toml", "e", "e"), ("words.toml", "the", "the")]
)
def test_the_slider_goes_from_uniform_to_the_numbers_of_inspect(
    command, report, config, text, label
):
    vocab_size = command("train", "--config", config, "--out", "run", "--json")["vocab_size"]
    expected = command("inspect", "run", text, "--top", 3, "--json")["next"]
    with report("run") as page:
        page.select_option("#token", label=label)
        for (token, _, count, logit, _, loss), target in zip(
            rows(page, "#bars"), expected, strict=False
        ):
            assert (token, count) == (target["token"].replace(" ", "␣"), f"{target['count']:,}")
            assert float(logit) == pytest.approx(target["logit"], abs=7e-4)
            assert float(loss) == pytest.approx(target["loss"], abs=7e-4)
        mark = page.locator(".now").first.get_attribute("transform")

        page.locator("#slider").press("Home")
        assert page.inner_text("#step") == "step 0"
        assert {row[5] for row in rows(page, "#bars")[:-1]} == {f"{math.log(vocab_size):.3f}"}
        shades = page.eval_on_selector_all("#map td", "all => all.map(td => td.style.cssText)")
        assert set(shades) == {f"--p: {vocab_size**-0.5:.2f};"}
        assert page.locator(".now").first.get_attribute("transform") == "translate(0)" != mark

        page.locator("#play").press("Enter")
        playwright.expect(page.locator("#step")).not_to_have_text("step 0")


@pytest.mark.parametrize(
    ("config", "text"), [("small.toml", "the quiz Ω"), ("places.toml", "Oslo")]
)
def test_typed_text_gets_the_numbers_of_score(command, report, config, text):
    command("train", "--config", config, "--out", "run")
    expected = command("score", "run", text, "--json")
    with report("run") as page:
        page.fill("#typed", text)
        losses = [float(loss) for loss in rows(page, "#scored")[2][1:]]
        assert losses == pytest.approx([token["loss"] for token in expected["tokens"]], abs=7e-4)
        mean = float(page.inner_text("#mean").split()[2].rstrip(","))
        assert mean == pytest.approx(expected["loss"], abs=7e-4)


def test_draws_follow_the_bars_and_tokens_stay_text(command, report):
    words = ["</script>", "<img/src=x>", "<!--"]
    Path("text.txt").write_text(" ".join(words * 400))
    command("train", "text.txt", "--set=tokenizer.kind=word", "--out", "run")
    with report("run") as page:
        page.evaluate("Math.random = () => 0.5")
        page.locator("#map tbody th", has_text=words[0]).click()
        for _ in range(3):
            page.click("#draw")
        assert page.locator("#drawn code").all_inner_texts() == [*words, words[0]]
        assert page.locator("img").count() == 0


def test_the_page_reads_without_scripts_without_snapshots_and_on_a_phone(command, report):
    command("train", "--config", "small.toml", "--out", "run")
    with report("run", java_script_enabled=False) as page:
        assert page.is_visible("#map") and not page.is_visible("#slider")
    Path("run/last.safetensors").unlink()
    with report("run", viewport={"width": 360, "height": 700}, color_scheme="dark") as page:
        assert page.get_attribute("#slider", "max") == "1" and len(rows(page, "#bars")) == 13
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
