"""The real agents at work, each started by `turnrail launch`."""

import itertools
import json
from pathlib import Path

import pytest

from tests.agents.desk import DONE, MODEL, SUMMARY
from tests.agents.drivers import DRIVERS, Claude, Codex, call, each_agent
from tests.support import pictures
from turnrail.cli.launch.agents import AGENTS

pytestmark = pytest.mark.agents


def tables(agent, count, rows):
    """Calls that print three tokens a row. Digits take about twice the tokens that the agents reckon."""
    return [agent.shell(f"seq {start} {start + rows}") for start in range(100_000, 999_000, 10_000)[:count]]


@each_agent
def test_it_reads_edits_runs_and_resumes(desk, agent):
    script = desk.project / "depth.sh"
    script.write_text("# Sounded off the north pier\necho depth $((4000 - 321))\n")
    edit = agent.edit(script, "echo depth $((4000 - 321))", "echo depth $((4000 + 321))")
    plan = [agent.read(script), edit, agent.shell("sh depth.sh")]
    desk.launch(*agent.start("Mend the sounding"), plan=plan)
    first, read, edited, ran = (job.prompt for job in desk.jobs("step"))
    assert script.read_text() == "# Sounded off the north pier\necho depth $((4000 + 321))\n"
    assert ("north pier" in first, "north pier" in read) == (False, True)
    assert ("depth 4321" in edited, "depth 4321" in ran) == (False, True)
    assert not desk.jobs("summary")

    desk.launch(*agent.resume("And now the chart"))
    (resumed,) = (job.prompt for job in desk.jobs("step"))
    assert all(words in resumed for words in ("Mend the sounding", "depth 4321", DONE, "And now the chart"))
    assert resumed.count("I should use") == 3, "the reasoning of the earlier turn was lost"
    assert {json.loads(each.body)["model"] for each in desk.exchanges if each.body} == {MODEL}


@each_agent
@pytest.mark.parametrize(("context", "rows"), [(32_768, 600), (131_072, 1900)])
def test_it_compacts_in_time_and_goes_on(desk, agent, context, rows):
    plan = tables(agent, context // (rows * 3), rows)
    desk.launch(*agent.start("Print the tide tables"), plan=[*plan, agent.shell("echo high > water")])
    assert (desk.project / "water").read_text() == "high\n"
    kinds = [job.kind for job in desk.engine.seen if job.kind != "title"]
    stretches = [len(list(jobs)) for kind, jobs in itertools.groupby(kinds) if kind == "step"]
    assert len(stretches) > 1
    assert min(stretches[:-1]) >= 3, "it compacts again at once"
    assert max(job.length for job in desk.jobs("step")) > context // 2, "it compacts too early"
    assert all(job.room >= 8192 for job in desk.engine.seen)

    desk.launch(*agent.resume("Go on"))
    assert SUMMARY in desk.jobs("step")[-1].prompt


@pytest.mark.parametrize(
    ("agent", "context"),
    [pytest.param(agent, AGENTS[agent.name].least_context, id=agent.name) for agent in DRIVERS],
)
def test_it_works_in_the_least_context_that_launch_accepts(desk, agent, context):
    desk.launch(*agent.start("Print the tide tables"), plan=tables(agent, 14, rows=250))
    assert 1 <= len(desk.jobs("summary")) <= 4


@each_agent
def test_a_flood_of_output_does_not_fill_the_context(desk, agent):
    desk.launch(*agent.start("Print the tide tables"), plan=tables(agent, 1, rows=50_000))
    before, after = desk.jobs("step")
    assert 0 < after.length - before.length < 6000


def test_codex_goes_on_after_viewing_an_image(desk):
    chart = desk.project / "chart.png"
    chart.write_bytes((Path(__file__).parents[2] / "docs" / "inspector.png").read_bytes())
    desk.launch(*Codex().start("Look at the chart"), plan=[call("view_image", path=str(chart))])
    assert b'"input_image"' in desk.exchanges[-1].body
    assert "image left out" in desk.jobs("step")[-1].prompt
    desk.launch(*Codex().resume("Go on"))
    assert "image left out" in desk.jobs("step")[-1].prompt


@each_agent
@pytest.mark.parametrize("sees", [True])
def test_a_model_that_sees_is_shown_the_picture_that_it_opens(desk, agent):
    chart = desk.project / "chart.png"
    pictures.noise(280, 140).save(chart)
    look = call("view_image", path=str(chart)) if agent.name == "codex" else agent.read(chart)
    desk.launch(*agent.start("Look at the chart"), plan=[look])
    assert "image 280x140<|media_content|>" + "<|media_pad|>" * 50 in desk.jobs("step")[-1].prompt


def test_claude_code_does_not_check_actions_with_a_prompt_that_cannot_fit(desk):
    command = Claude().shell("python3 -c 'print(1)'; chmod 700 ../project")
    desk.launch("claude", "-p", "Go", "--permission-mode", "auto", plan=[command])
    assert [job.kind for job in desk.engine.seen] == ["step", "step"]
