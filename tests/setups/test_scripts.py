"""Pasted scripts, read without running them."""

import json
import random
import subprocess
import sys
from pathlib import Path

import batchlens as bl
import pytest
from batchlens.case import read_case
from batchlens.servers.deploying import deployed, direct
from batchlens.setups.script import read_script
from batchlens.setups.setup import Setup

ADDRESS = "--host 127.0.0.1 --port {port}"
SHOW = "import json, os, sys; print(json.dumps([sys.argv[1:], {k: v for k, v in os.environ.items() if k[:2] == 'V_'}]))"


def failing(script, **keys):
    return str(read_case({"failing": script, **keys}).failing).replace(f" {ADDRESS}", "")


def random_script(draw):
    names, lines = [], ["#!/bin/bash", "set -e", "ARGS=(--x 'a b'  # why\n  c)"]

    def word():
        name = draw.choice([*names, "OUTER"])
        forms = ["plain", "'a $b;'", '"x y"', "a\\;b", """'{"k": 1}'""", f'"${name}"', f'"${{{name}}}z"']
        forms += ["${UNSET:-7}", '"${OUTER:-no}"', *([f"${{{name}}}"] if name in names else [])]
        return "".join(draw.choices(forms, k=draw.randint(1, 2)))

    for index in range(6):
        line = draw.choice(["export V_{}={}", "V_{0}={1}; export V_{0}", "export V_{}={} # a note", "L_{}={}"])
        lines.append(line.format(index, word()))
        names.append(f"{'L' if line[0] == 'L' else 'V'}_{index}")
    gaps = [" ", "  ", " \\\n", " \\\n    "]
    words = "".join(draw.choice(gaps) + draw.choice([word(), '"${ARGS[@]}"']) for _ in range(8))
    return "\n".join([*lines, f'V_own={word()} {sys.executable} -c "{SHOW}"{words} 2>/dev/null | cat'])


@pytest.mark.parametrize("seed", range(12))
def test_a_script_launches_what_bash_would(seed, monkeypatch):
    monkeypatch.setenv("OUTER", "outside")
    text = random_script(random.Random(seed))
    script = read_script(text.removesuffix(" | cat"), Path.cwd())
    plan = direct(Setup(script.command, env=script.env), {})
    words, env = json.loads(subprocess.check_output(["bash", "-c", text]))
    assert plan.command[3:] == words
    assert {name: value for name, value in plan.env.items() if name.startswith("V_")} == env


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("M=org/m\nVLLM_X=1\nvllm serve $M", "VLLM_X=1 vllm serve org/m"),
        ("export A=1 export B=2 vllm serve M", "A=1 B=2 vllm serve M"),
        ("$ nohup vllm serve M --a > log-$(date +%s) 2>&1 &\nsleep 60\ncurl localhost", "vllm serve M --a"),
        ("vllm serve M --a 2>&1 | tee log; vllm bench serve --port 1", "vllm serve M --a"),
        ("vllm serve M \\ \n  # --a \\\n\n--b\r\n  org/m", "vllm serve M --b org/m"),
        ("D=~/m; FLAGS='--a --b'; vllm serve --model=$D $FLAGS", 'vllm serve --model="${HOME}"/m --a --b'),
        ("source /opt/v/bin/activate && vllm serve M", 'PATH=/opt/v/bin:"$PATH" vllm serve M'),
        ("export A=1\nunset A\nvllm serve M --stop <|end|>", "vllm serve M --stop '<|end|>'"),
    ],
)
def test_the_forms_that_people_paste(script, expected):
    assert failing(script) == expected


@pytest.mark.parametrize(
    "writing",
    [
        "cat > ./extra.yml <<EOF\nenable_chunked_prefill: $ON\nEOF",
        "cat >extra.yml<<-'END'\n\tenable_chunked_prefill: true\n\tEND",
        "cat << EOF > $PWD/extra.yml\nenable_chunked_prefill: ${ON}\nEOF",
        "tee extra.yml <<EOF\nenable_chunked_prefill: true\nEOF",
        """echo -e "# mine\\n" > extra.yml; echo "enable_chunked_prefill: $ON" >> extra.yml""",
    ],
)
def test_a_config_that_the_script_writes_is_read_and_never_written(writing):
    case = read_case({"failing": f"ON=true\n{writing}\ntrtllm-serve M --extra_llm_api_options ./extra.yml"})
    assert case.failing.config == {"enable_chunked_prefill": True} and not list(Path().iterdir())


def test_cd_moves_the_server_and_its_config_but_not_the_prompts():
    Path("build").mkdir()
    Path("build/c.yaml").write_text("seed: 1")
    Path("prompts.txt").write_text("Hello")
    case = read_case({"failing": "cd build && vllm serve M --config c.yaml", "workload": {"prompts": "prompts.txt"}})
    assert (case.launcher.directory, case.failing.config) == (Path.cwd() / "build", {"seed": 1})


def test_a_key_stays_masked_where_its_variable_is_used():
    case = bl.Investigation({"failing": "MY_TOKEN=a1b2c3d4e5f6\nvllm serve M --extra $MY_TOKEN"})
    assert "a1b2c3d4e5f6" not in case.setup()


def test_flags_are_added_before_the_end_of_flags():
    board = read_case({"failing": "vllm serve --max-model-len 8192 -- ~/m"}).switchboard()
    off = "vllm serve --max-model-len 8192 --host 127.0.0.1 --port {port} --no-enable-prefix-caching -- ~/m"
    assert str(board.setup(["--enable-prefix-caching"])) == off
    wrapped = read_case({"failing": "limit --to 2 -- server --port 1 --fast"}).switchboard()
    assert [option.name for option in wrapped.options] == ["--fast"]


def test_an_unknown_engines_address_is_found():
    line = "x --nccl-port 1 --server-name 0.0.0.0 --server-port 9000 --backend vllm"
    assert failing(line) == "x --nccl-port 1 --server-name 127.0.0.1 --server-port {port} --backend vllm"


def test_a_config_that_vllm_ignores_is_still_ignored():
    Path("c.yaml").write_text("block-size: 32")
    case = bl.Investigation({"failing": "vllm serve M --config=c.yaml"})
    assert case.setup() == f"vllm serve M --config=c.yaml {ADDRESS}"
    assert "silently ignores --config=FILE" in repr(case.preflight())


@pytest.mark.parametrize(
    ("script", "advice"),
    [
        ("vllm serve $(touch ran)", r"write the value of \$\(touch ran\)"),
        ("export A=`touch ran`\nvllm serve M", "write the value of"),
        ("vllm serve ${M%.bin}", "write the value of"),
        ("pip install x && vllm serve M", "such as `pip`"),
        ("vllm serve M &\nvllm serve N", "several servers"),
        ("vllm serve M --stop a; --b", "put that word in quotes"),
        ("for n in 1 2; do vllm serve M; done", "holds `for`"),
        ("cat > c.yml <<EOF a: 1 EOF vllm serve M", r"`failing: \|`"),
        ("cat > t.jinja <<EOF\nx\nEOF\nvllm serve M --chat-template t.jinja", "save that file yourself"),
        ("lm_eval --model vllm --tasks gsm8k", "`lm_eval` is no server"),
        ("vllm bench serve --port 8000", "`vllm bench` is no server"),
        ("ollama run small", "such as `ollama serve`"),
        ("python infer.py --fast", "If it is no server"),
        ("ssh box vllm serve M", "`start`, `stop` and `url`"),
    ],
)
def test_what_cannot_be_read_gets_advice_and_runs_nothing(script, advice):
    with pytest.raises(bl.InputError, match=advice):
        read_case({"failing": script})
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    "start",
    [
        "{command}",
        "sh -c '{command}'",
        'sh -c "cd . && {command}"',
        "ssh box {command}",
        "true && ssh -o 'A=b c' box {command}",
        "ssh box 'cd . && nohup {command}'",
        'ssh box "{command}"',
    ],
)
def test_a_deployed_command_keeps_its_words_and_variables(start):
    words, env = ['{"a": "b c"}', "it's", "a;b", "{$}HOME"], {"V_one": "x y"}
    plan = deployed(Setup((sys.executable, "-c", SHOW, *words), env=env), {}, start, "", Path("env"))
    # As ssh does: join the words after the host with blanks, for a shell with none of our variables.
    ssh = 'ssh() { while [ "$1" != box ]; do shift; done; shift; env -i sh -c "$*"; }; '
    printed = subprocess.check_output(["sh", "-c", ssh + plan.command[-1]], env=plan.env | {"PATH": "/usr/bin:/bin"})
    assert json.loads(printed) == [[*words[:3], "$HOME"], env]


def test_a_config_with_an_image_key_is_no_compose_file():
    script = "cat > c.yaml <<END\nlimit-mm-per-prompt:\n  image: 2\nEND\nvllm serve M --config c.yaml"
    assert read_case({"failing": script}).failing.config == {"limit-mm-per-prompt": {"image": 2}}
