"""The report in Chromium: it shows the command's numbers, or says why not."""

import math
import random
import shutil
from contextlib import contextmanager
from pathlib import Path

import bigram
import pytest

playwright = pytest.importorskip("playwright.sync_api")

LAPTOP = {"width": 1366, "height": 650}
PHONE = {"width": 360, "height": 700}

# Searches for each of the labels, and reads the row that the page then shows.
ROWS_AFTER = """labels => labels.map(label => {
    const search = document.querySelector("#search");
    search.value = label;
    search.dispatchEvent(new Event("input"));
    const cells = line => [...line.cells].map(cell => cell.textContent);
    return [...document.querySelectorAll("#bars tbody tr")].map(cells);
})"""
LOOKUP = "JSON.parse(document.querySelector('#lookup').text)"


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as tools:
        yield tools.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )


@pytest.fixture
def report(browser, command):
    """Opens the report of some runs, and fails if it logs an error or asks for anything."""

    @contextmanager
    def opened(*runs, **options):
        command("report", *runs, "--out", "page.html", "--force")
        assert Path("page.html").stat().st_size < 2_000_000
        url = Path("page.html").resolve().as_uri()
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


@pytest.fixture
def wide_alphabet(command, prose):
    """A run of about 400 Chinese characters, and its text."""
    generator = random.Random(0)
    letters = prose.read_text(encoding="utf-8")
    text = "".join(chr(0x4E00 + ord(letter) * 7 + generator.randrange(7)) for letter in letters)
    Path("wide.txt").write_text(text, encoding="utf-8")
    command("train", "wide.txt", "--out", "run")
    return text


def rows(page, table):
    return [row.locator("td").all_inner_texts() for row in page.locator(f"{table} tbody tr").all()]


def label_of(token):
    return token.replace(" ", "␣").replace("\n", "\\n")


def assert_same_row(shown, expected, tolerance=6e-4):
    for (label, _, count, logit, probability, loss), target in zip(
        shown[:12], expected, strict=True
    ):
        assert (label, count) == (label_of(target["token"]), f"{target['count']:,}")
        assert float(logit) == pytest.approx(target["logit"], abs=tolerance)
        assert float(loss) == pytest.approx(target["loss"], abs=tolerance)
        assert float(probability[:-1]) == pytest.approx(100 * target["probability"], abs=0.06)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["word", "bpe", "char"])
def test_every_row_is_that_of_inspect_and_every_listed_token_has_one(command, report, prose, kind):
    command("train", prose, f"--set=tokenizer.kind={kind}", "--out", "run")
    model = bigram.load("run")
    with report("run") as page:
        lookup = page.evaluate(LOOKUP)
        inputs = [row["input"] for row in lookup["rows"]]
        listed = page.eval_on_selector_all("[data-id]", "all => all.map(one => +one.dataset.id)")
        targets = [target for row in lookup["rows"] for target in row["targets"]]
        assert set(inputs) >= {*listed, *targets} and len(inputs) >= min(500, model.vocab_size)

        shown = page.evaluate(ROWS_AFTER, [lookup["labels"][str(token)] for token in inputs])
        for token, row in zip(inputs, shown, strict=True):
            text = "Ω" if model.decode([token]) == "<unk>" else model.decode([token])
            expected = model.inspect(text, top=12)
            if expected["ids"] == [token]:
                assert_same_row(row, expected["next"])
            else:
                # No text ends in this token alone, so `inspect` cannot reach it.
                losses = sorted(-model.log_probs([token])[0])[:12]
                assert [float(cells[5]) for cells in row[:12]] == pytest.approx(losses, abs=6e-4)


def test_a_search_finds_subwords_and_says_what_the_page_lacks(command, report, run):
    with report(run) as page:
        for query in ["was", " was", "WAS "]:
            page.fill("#search", query)
            assert page.inner_text("#after code") == "␣was"
        assert_same_row(
            rows(page, "#bars"), command("inspect", run, " was", "--top=12", "--json")["next"]
        )
        first_target = page.locator("#bars .token").first
        label = first_target.inner_text()
        first_target.click()
        assert page.inner_text("#after code") == label

        page.fill("#search", "zyzzyva's")
        assert not page.is_visible("#bars")
        assert page.inner_text("#lacking code") == f"bigram inspect {run} 'zyzzyva'\\''s'"
        assert page.locator("#draw, #typed").count() == 0
        assert "bigram score" in page.inner_text("body")


@pytest.mark.parametrize(("config", "text"), [("small.toml", "e"), ("words.toml", "the")])
def test_the_slider_goes_from_uniform_through_each_steps_own_numbers(command, report, config, text):
    vocab_size = command("train", "--config", config, "--out", "run", "--json")["vocab_size"]
    command("train", "--config", config, "--out", "early", "--stop-after", 2)
    early = bigram.load("run").history[2]
    row_then = command("inspect", "early", text, "--checkpoint=last", "--top=9999", "--json")
    with report("run") as page:
        page.fill("#search", text)
        mark = page.locator(".now").first.get_attribute("transform")
        page.click("#restart")
        assert page.inner_text("#step").endswith(f"validation loss {math.log(vocab_size):.4f}")
        assert {row[5] for row in rows(page, "#bars")[:-1]} == {f"{math.log(vocab_size):.3f}"}
        shades = page.eval_on_selector_all("#map td", "all => all.map(td => td.style.cssText)")
        assert set(shades) == {f"--p: {vocab_size**-0.5:.2f};"}
        assert page.locator(".now").first.get_attribute("transform") == "translate(0)" != mark

        page.locator("#slider").fill("2")
        assert page.inner_text("#step") == (
            f"step 2, training loss {early['train_loss']:.4f}, "
            f"validation loss {early['validation_loss']:.4f}"
        )
        by_label = {label_of(target["token"]): target for target in row_then["next"]}
        shown = rows(page, "#bars")
        assert_same_row(shown, [by_label[row[0]] for row in shown[:12]], tolerance=7e-4)


def test_a_row_without_snapshots_says_that_it_is_of_the_best_step(command, report):
    command("train", "--config", "words.toml", "--out", "run")
    with report("run") as page:
        page.fill("#search", "zyzzyva")
        assert page.inner_text("#lacking") == "The vocabulary has no such token."
        page.fill("#search", "water")
        at_best = rows(page, "#bars")
        page.click("#restart")
        assert rows(page, "#bars") == at_best
        assert "from the best step" in page.inner_text("#lacking")


def test_play_goes_on_from_the_best_step_and_a_bar_is_as_long_as_its_probability(command, report):
    best_step = command("train", "--config", "overfit.toml", "--out", "run", "--json")["best_step"]
    with report("run") as page:
        page.clock.install()
        page.clock.pause_at("2100-01-01")
        assert page.inner_text("#step").startswith(f"step {best_step} (best)")
        widths = page.eval_on_selector_all(".bar", "all => all.map(bar => bar.style.width)")
        for width, row in zip(widths, rows(page, "#bars"), strict=True):
            assert float(width[:-1]) == pytest.approx(float(row[4][:-1]), abs=0.06)

        best_frame = int(page.input_value("#slider"))
        page.click("#play")
        page.clock.run_for(400)
        assert int(page.input_value("#slider")) == best_frame + 1
        page.clock.run_for(10_000)
        assert page.inner_text("#play") == "Replay"
        page.click("#play")
        assert page.inner_text("#step").startswith("step 0,")


@pytest.mark.parametrize(
    "settings",
    [
        [],
        ["--set=data.document=line"],
        ["--set=data.separator=Oslo"],
        ["--set=data.document=line", "--set=data.verbatim=true"],
    ],
)
def test_typed_text_gets_the_numbers_of_score(command, report, places, settings):
    lines = [f"{name}\nOslo" if index % 2 else name for index, name in enumerate(places)]
    Path("text.txt").write_text("\n".join(lines), encoding="utf-8")
    command("train", "text.txt", "--out", "run", *settings)
    texts = ["Lima", "lima ", " Zoë\u00a0", "Zoe\u0308", "<s> Lima </s> ", "a😀b", "Lima " * 100]
    with report("run") as page:
        for text in texts:
            expected = command("score", "run", text, "--json")
            page.fill("#typed", text)
            losses = [float(loss) for loss in page.locator("#scored span").all_inner_texts()[1:]]
            listed = [token["loss"] for token in expected["tokens"]][:299]
            assert losses == pytest.approx(listed, abs=6e-4)
            assert page.inner_text("#mean") == (
                f"Mean loss {expected['loss']:.4f}, perplexity {expected['perplexity']:.2f}, "
                f"over {expected['pairs']} pairs."
            )
            assert page.locator("#scored .unknown").count() == expected["unknown"]
            assert ("<unk>" in page.inner_text("#remarks")) == (expected["unknown"] > 0)
        assert "first 300 tokens" in page.inner_text("#remarks")


def test_a_text_with_rare_characters_gets_no_mean_but_the_reason(command, report, wide_alphabet):
    by_frequency = sorted(set(wide_alphabet), key=wide_alphabet.count)
    common, rare = "".join(by_frequency[-4:]), by_frequency[120]
    with report("run") as page:
        page.fill("#typed", common + "Ω")
        expected = command("score", "run", common + "Ω", "--json")
        assert page.inner_text("#mean").startswith(f"Mean loss {expected['loss']:.4f}")
        page.fill("#typed", common + rare)
        assert page.inner_text("#mean").startswith("No mean: this page lacks 1 of the 4 pairs")
        assert page.inner_text("#mean code") == f"bigram score run '{common + rare}'"
        assert page.locator("#scored .unknown, #draw").count() == 0


def test_every_draw_gives_a_token_and_tokens_stay_text(command, report):
    words = ["</script>", "<img/src=x>", "<!--"]
    Path("text.txt").write_text(" ".join(words * 400))
    command("train", "text.txt", "--set=tokenizer.kind=word", "--out", "run")
    with report("run") as page:
        page.evaluate("Math.random = () => 0.5")
        page.locator("#map tbody th", has_text=words[0]).click()
        for _ in range(3):
            page.click("#draw")
        assert page.locator("#drawn code").all_inner_texts() == [*words, words[0]]
        for extreme in ["0", "1 - 2 ** -53"]:
            page.evaluate(f"Math.random = () => {extreme}")
            page.click("#draw")
        assert set(page.locator("#drawn code").all_inner_texts()[4:]) <= {*words, "<unk>"}
        assert page.locator("#drawn code").count() == 6 and page.locator("img").count() == 0


def test_after_back_the_controls_and_the_figures_agree(command, report):
    command("train", "--config", "small.toml", "--out", "run")
    with report("run") as page:
        page.fill("#search", "q")
        page.fill("#typed", "quiz")
        page.locator("#slider").fill("3")
        page.goto("about:blank")
        page.go_back()
        token = page.inner_text("#after code")
        assert page.input_value("#search") in ("", token)
        assert (page.input_value("#typed") == "") == (page.inner_text("#mean") == "")
        frames = page.evaluate("JSON.parse(document.querySelector('#film').text).frames")
        assert page.inner_text("#step") == frames[int(page.input_value("#slider"))]["caption"]
        page.click("#best")
        expected = command("inspect", "run", token.replace("␣", " "), "--top=12", "--json")
        assert_same_row(rows(page, "#bars"), expected["next"])


def test_on_a_laptop_the_verdict_comes_first_and_the_curve_and_the_row_share_a_screen(
    command, report
):
    command("train", "--config", "small.toml", "--out", "run")
    with report("run", viewport=LAPTOP) as page:
        playwright.expect(page.locator("#verdict")).to_be_in_viewport(ratio=1)
        playwright.expect(page.get_by_text("no clear difference").first).to_be_in_viewport(ratio=1)
        page.evaluate("document.querySelector('#training').scrollIntoView()")
        for part in ["#player", ".chart >> nth=0", "#bars"]:
            playwright.expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
        assert not page.is_visible("#cue")


@pytest.mark.parametrize("config", ["small.toml", "words.toml"])
def test_on_a_phone_only_the_map_scrolls_sideways_and_says_so(command, report, config):
    command("train", "--config", config, "--out", "run")
    command("train", "--config", config, "--out", "a" * 70, "--set=model.classes=2")
    with report("run", viewport=PHONE, color_scheme="dark") as page:
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        assert page.locator("#slider").bounding_box()["width"] > 300
        assert page.is_visible("#cue") and page.locator(".scrolls").count() == 1
    with report("run", "a" * 70, viewport=PHONE) as page:
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_the_page_reads_without_scripts_without_snapshots_and_on_paper(command, report):
    command("train", "--config", "small.toml", "--out", "run")
    with report("run", java_script_enabled=False) as page:
        assert all(map(page.is_visible, ["#verdict", "#map", "#baselines"]))
        assert not any(map(page.is_visible, ["#slider", "#row", "#typed"]))
    Path("run/last.safetensors").unlink()
    with report("run", viewport={"width": 700, "height": 900}, color_scheme="dark") as page:
        assert len(rows(page, "#bars")) == 13 and not page.is_visible("#slider")
        page.emulate_media(media="print")
        cell = page.locator("#map td").first
        playwright.expect(cell).to_have_css("print-color-adjust", "exact")
        playwright.expect(page.locator("body")).to_have_css("color", "rgb(28, 33, 38)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 700


def test_chinese_column_labels_are_upright(command, report):
    Path("text.txt").write_text("我们 中国 " * 400, encoding="utf-8")
    command("train", "text.txt", "--set=tokenizer.kind=word", "--out", "run")
    with report("run") as page:
        label = page.locator("#map thead span", has_text="中国")
        playwright.expect(label).to_have_css("writing-mode", "vertical-rl")
        playwright.expect(label).to_have_css("rotate", "none")


def test_the_page_for_several_runs_has_all_that_compare_prints(command, report):
    command("train", "--config", "small.toml", "--out", "whole")
    command("train", "--config", "words.toml", "--out", "words")
    rare_evaluations = ["--set=train.eval_every=50", "--stop-after", 7]
    command("train", "--config", "small.toml", "--out", "paused", *rare_evaluations)
    runs = ["whole", "words", "paused"]
    printed = " ".join(command("compare", *runs).split())
    with report(*runs) as page:
        for part in ["#ranking", "#losses", "#settings"]:
            assert " ".join(page.inner_text(part).split()) in printed
        assert "±" in page.inner_text("#ranking")
        assert page.locator("#legend li").all_inner_texts() == ["1: words", "2: whole", "3: paused"]
        warnings = " ".join(page.locator(".warning").all_inner_texts())
        assert "words: 33.3% of the tokens" in warnings and "paused: this run stopped" in warnings
        curves = page.locator(".chart").first.locator("polyline:not([stroke-dasharray])")
        assert curves.count() == 3
    with report("paused") as page:
        curves = page.locator(".chart").first.locator("polyline:not([stroke-dasharray])")
        assert curves.count() == 2

    command("train", "--config", "places.toml", "--out", "places")
    with report("whole", "places") as page:
        assert "Not ranked" in page.inner_text("body") and "±" not in page.inner_text("#ranking")
