"""Tests `skyline export` and `skyline render`."""

from PIL import Image, ImageSequence

from lab.apps.cli import main
from lab.formats.demo import verify_demo, write_demo


def test_export_preserves_other_files(tmp_path, capsys):
    (tmp_path / "index.html").write_text("mine")
    assert main(["export", str(tmp_path)]) == 1
    assert "index.html cannot be overwritten" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["index.html"]

    (tmp_path / "index.html").rename(tmp_path / "notes.txt")
    assert main(["export", str(tmp_path)]) == main(["export", str(tmp_path)]) == 0
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert (tmp_path / "models" / "champion.safetensors").is_file()
    assert "default-src" in (tmp_path / "index.html").read_text()


def test_render_writes_real_time_gif_without_overwriting(tmp_path, game):
    level = game.parse_level("S.......G\n#########", "flat")
    demo_path, gif_path = tmp_path / "a.json", tmp_path / "a.gif"
    playthrough = game.playthrough(level)
    while not playthrough.completed:
        playthrough.tick(2)
    demo_path.write_bytes(write_demo(verify_demo(game, level, bytes(playthrough.inputs), {})))
    assert main(["render", str(demo_path), "--out", str(gif_path)]) == 0
    with Image.open(gif_path) as gif:
        *durations, _ = [frame.info["duration"] for frame in ImageSequence.Iterator(gif)]
    assert abs(sum(durations) - len(playthrough.inputs) * 1000 / 60) <= 50

    original_bytes = gif_path.read_bytes()
    assert main(["render", "hold-right", "--out", str(gif_path)]) == 1
    assert gif_path.read_bytes() == original_bytes
    flags = ["--out", str(tmp_path / "b.gif"), "--seconds", "0.2"]
    assert main(["render", "hold-right", "--level", "nowhere", *flags]) == 1
    assert main(["render", "hold-right", "--level", "district-01", *flags]) == 0
    assert main(["render", "flappy", "--out", str(tmp_path / "c.gif"), "--seconds", "0.2"]) == 0
