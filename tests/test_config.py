import pytest
from helpers import SMALL_GAUSSIAN, dmcmc, write

from dmcmc_cli.config import load_config

BASE = "target: {kind: discrete_gaussian, low: -7, high: 7}\n"


def test_scalars_mean_what_people_mean():
    text = BASE + "run: {steps: 1e6, mcse: 1e-3, thin: 010}\nsampler: {tempering: off}"
    settings = load_config(write("c.yaml", text)).settings
    assert (settings.run.steps, settings.run.mcse, settings.run.thin) == (10**6, 0.001, 10)
    assert settings.sampler.tempering == "off"


def test_defaults_follow_the_method():
    def sampler(**given):
        settings = load_config({"target": SMALL_GAUSSIAN, "sampler": given}).settings.sampler
        return settings.method, settings.tempering

    assert sampler() == ("auto", "auto")
    assert sampler(balancing="sqrt") == ("informed", "off")
    assert sampler(method="naive", tempering=4) == ("naive", 4)


def test_set_reaches_nested_keys_and_replaces_a_rival_budget():
    path = write("c.yaml", BASE + "neighborhood: step\nrun: {steps: 5}")
    overrides = ["run.seconds=2", "neighborhood.radius=3", "target.mean=[1, 2]"]
    settings = load_config(path, overrides).settings
    assert (settings.run.steps, settings.run.seconds) == (None, 2)
    assert (settings.neighborhood.radius, settings.target.mean) == (3, [1, 2])


def test_paths_are_relative_to_the_config_but_typed_ones_to_the_working_directory(tmp_path):
    (tmp_path / "sub").mkdir()
    write("sub/m.py", "")
    write("m.py", "")
    path = write("sub/c.yaml", "target: {kind: python, file: m.py}")
    assert load_config(path).settings.target.file.path == tmp_path / "sub" / "m.py"
    assert load_config(path, ["target.file=m.py"]).settings.target.file.path == tmp_path / "m.py"


LAUGHS = "a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(30))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (BASE + "run: {stepz: 5}", "run.stepz: unknown key. Did you mean 'steps'?"),
        (BASE + "run: {steps: -5}", "run.steps: it must be greater than or equal to 1"),
        (BASE + "run: {steps: many}", "run.steps"),
        (BASE + "run: {steps: 5, seconds: 1}", "rival budgets"),
        (BASE + "run: {mcse: .nan}", "run.mcse"),
        (BASE + "run: {initial: 99}", "run.initial"),
        (BASE + "run: 5", "run: expected a mapping"),
        (BASE + "sampler: {method: informd}", "Did you mean 'informed'?"),
        (BASE + "sampler: {method: tabu}", "tabu needs"),
        (BASE + "sampler: {balancing: cube}", "sampler.balancing"),
        (BASE + "neighborhood: link", "cannot move by link"),
        (BASE + "seed: 1\nseed: 2", "line 3: the key 'seed' appears twice"),
        (BASE + "\trun: {}", "line 2"),
        (BASE + "x: !!python/object/apply:os.getcwd []", "not allowed"),
        (BASE + "x: " + "[" * 500 + "]" * 500, "nested more than"),
        (LAUGHS, "over 2,000,000 values"),
        ("target: {kind: gaussian}", "Did you mean 'discrete_gaussian'?"),
        ("target: {kind: python, file: absent.py}", "target.file: there is no file"),
        ("run: {}", "target: this key is required"),
        ("", "a config is a mapping"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_bad_config_exits_2_with_one_message_and_writes_nothing(tmp_path, text, words):
    outcome = dmcmc("sample", write("c.yaml", text))
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert words in outcome.stderr
    assert outcome.stderr.count("\n") == 1
    assert not (tmp_path / "runs").exists()


def test_an_override_keeps_the_users_own_params_whatever_their_names():
    params = {"beta": 1, "temperature": 5, "kind": "a"}
    target = {"kind": "python", "file": write("m.py", ""), "params": params}
    varied = load_config({"target": target}).varied({"target.params": {"beta": 2, "kind": "b"}})
    assert varied.settings.target.params == params | {"beta": 2, "kind": "b"}
