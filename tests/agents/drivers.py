"""How each agent is run without a terminal, and the calls that a model makes of its tools."""

import shlex

import pytest

from tests.support.agents import k3_turn


def call(tool, /, **arguments):
    return k3_turn(think=f"I should use {tool} now.", calls=[(tool, arguments)])


class Claude:
    name = "claude"
    mcp_tool = "mcp__harbour__tide"

    def start(self, task):
        return ["claude", "-p", task, "--allowedTools", "Read,Edit,Bash,Agent,mcp__harbour"]

    def resume(self, task):
        return [*self.start(task), "--continue"]

    def read(self, path):
        return call("Read", file_path=str(path))

    def edit(self, path, old, new):
        return call("Edit", file_path=str(path), old_string=old, new_string=new)

    def shell(self, command):
        return call("Bash", command=command)

    def use_mcp(self):
        return [call("ToolSearch", query=f"select:{self.mcp_tool}"), call(self.mcp_tool)]


class Codex:
    name = "codex"

    def start(self, task):
        return ["codex", "exec", "-s", "workspace-write", "-c", "approval_policy=never", task]

    def resume(self, task):
        return ["codex", "exec", "resume", "--last", "-c", "approval_policy=never", task]

    def read(self, path):
        return self.shell(f"cat {shlex.quote(str(path))}")

    def edit(self, path, old, new):
        patch = f"*** Begin Patch\n*** Update File: {path.name}\n@@\n-{old}\n+{new}\n*** End Patch"
        return self.shell(f"apply_patch <<'END'\n{patch}\nEND")

    def shell(self, command):
        return call("exec_command", cmd=command)

    def use_mcp(self):
        return [call("mcp__harbour__tide")]


class Opencode:
    name = "opencode"

    def start(self, task):
        return ["opencode", "run", task]

    def resume(self, task):
        return ["opencode", "run", "--continue", task]

    def read(self, path):
        return call("read", filePath=str(path))

    def edit(self, path, old, new):
        return call("edit", filePath=str(path), oldString=old, newString=new)

    def shell(self, command):
        return call("bash", command=command)

    def use_mcp(self):
        return [call("harbour_tide")]


DRIVERS = (Claude(), Codex(), Opencode())
each_agent = pytest.mark.parametrize("agent", DRIVERS, ids=lambda agent: agent.name)
