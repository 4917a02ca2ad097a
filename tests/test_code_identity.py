"""Hashes of user code are equal exactly when the code behaves identically."""

import subprocess
import sys
from pathlib import Path

import pytest

from lab import plugins
from lab.code_identity.hashing import hash_object
from lab.code_identity.imports import find_user_files

PRELUDE = "import dataclasses, functools, threading, types\nimport numpy as np\n"
TEMPLATES = {
    "global": "SCALE = VALUE\ndef hook(x): return SCALE * x",
    "helper": "def helper(): return VALUE\ndef hook(x): return helper() * x",
    "nested_lambda": "SCALE = VALUE\ndef hook(x): return (lambda: SCALE)()",
    "dict": "CONFIG = {'a': [{VALUE, 'b', 'c'}]}\ndef hook(x): return CONFIG['a']",
    "closure": "def make(w): return lambda x: w @ x\nhook = make(np.full(5000, VALUE))",
    "keyword_default": "def hook(x, *, weights=[VALUE]): return weights",
    "partial": "hook = functools.partial(np.multiply, (VALUE,))",
    "namespace": "args = types.SimpleNamespace(a=VALUE)\ndef hook(x): return args.a",
    "cached": "@functools.cache\ndef helper(): return VALUE\ndef hook(x): return helper()",
    "class_attribute": "class C:\n a = VALUE\n @property\n def b(self): return self.a\nhook = C",
    "method": "@dataclasses.dataclass\nclass C:\n a: int\n def f(self): pass\nhook = C(VALUE).f",
    "decaying": "rate = VALUE\ndef hook(x):\n global rate\n rate *= 0.9\n return rate",
}


def define_hook(source):
    namespace = {"__name__": __name__}
    exec(PRELUDE + source, namespace)
    return namespace["hook"]


@pytest.mark.parametrize("template", TEMPLATES.values(), ids=TEMPLATES)
def test_hash_depends_on_referenced_values(template):
    first_digest, second_digest = (
        hash_object(define_hook(template.replace("VALUE", value))) for value in "12"
    )
    moved_digest = hash_object(
        define_hook("\n# comment\nseed = 7\n" + template.replace("VALUE", "1"))
    )
    assert first_digest.is_complete
    assert first_digest == moved_digest != second_digest


def test_hash_is_equal_across_processes():
    script = PRELUDE + "from lab.code_identity.hashing import hash_object\n"
    for template in TEMPLATES.values():
        script += template.replace("VALUE", "1") + "\nprint(hash_object(hook))\n"
    command = [sys.executable, "-c", script]
    assert subprocess.check_output(command) == subprocess.check_output(command)


def test_write_only_variables_do_not_affect_hash():
    hook = define_hook("log, n = [], 0\ndef hook(x):\n global n\n n += 1\n log.append(x)")
    original_digest = hash_object(hook)
    hook(1)
    assert hash_object(hook) == original_digest
    assert original_digest.is_complete


def test_environment_variable_affects_hash(monkeypatch):
    hook, digests = define_hook("import os\ndef hook(x): return os.getenv('HOOK_SCALE')"), set()
    for value in "12":
        monkeypatch.setenv("HOOK_SCALE", value)
        digests.add(hash_object(hook))
    assert len(digests) == 2


@pytest.mark.parametrize("expression", ["lock", "globals()['lock']"])
def test_unreadable_reference_gives_unique_identity(expression):
    digest = hash_object(define_hook(f"lock = threading.Lock()\ndef hook(x): return {expression}"))
    assert plugins.get_identity(digest) != plugins.get_identity(digest)


def test_user_files_include_lazy_relative_and_entry_point_imports(tmp_path, monkeypatch):
    sources = {
        "entry_module.py": "import numpy\nENTRY = 'env_module:Env'\ndef f(): import user_package.a",
        "env_module.py": "",
        "unused_module.py": "",
        "user_package/__init__.py": "",
        "user_package/a.py": "from . import b",
        "user_package/b.py": "raise SystemExit",
    }
    (tmp_path / "user_package").mkdir()
    for name, source in sources.items():
        (tmp_path / name).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    paths = {Path(file.path) for file in find_user_files(["entry_module"]).values()}
    assert paths == {tmp_path / name for name in sources if name != "unused_module.py"}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def rewards(step): return 1", "Did you mean reward?"),
        ("def observation(x): return x", "Did you mean observe?"),
        ("def observe(x): return x\nReward = lambda step: 1", "Did you mean reward?"),
        ("import numpy as np\nSCALE = 2", "defines nothing"),
        ("reward = 5", "defines nothing"),
    ],
)
def test_unusable_plugin_is_rejected(source, message):
    with pytest.raises(plugins.CodeError, match=message):
        plugins.require_usable(plugins.load_source("unusable.py", source))


def test_called_helper_with_similar_name_is_accepted():
    source = "def rewards(x): return 2 * x\ndef observe(x): return rewards(x)"
    plugin = plugins.load_source("usable.py", source)
    plugins.require_usable(plugin)
    with plugins.use_plugins([plugin]):
        assert plugins.find_hook("observe").function(2) == 4
