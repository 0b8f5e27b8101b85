"""`--watch`."""

import shutil

from tests.server.process import serve, wait_for
from tests.server.repositories import ROW, entries, factor_of, times, write
from tests.server.samples import error_of


def test_the_server_follows_its_files(tmp_path, warm):
    def factor(model):
        response = server.infer(model, ROW)
        return factor_of(response) if response.status_code == 200 else None

    folder, lone = tmp_path / "repository", write(tmp_path / "apart", {"lone.onnx": times(1)})
    folder.mkdir()
    with serve(folder, lone / "lone.onnx", "--watch", "--strict-readiness", env=warm) as server:
        write(folder, {"a/1/model.onnx": times(1), "b.onnx": times(2), "c/model.onnx": "cut"})
        write(lone, {"lone.tmp": times(3)})
        (lone / "lone.tmp").replace(lone / "lone.onnx")
        wait_for(lambda: (factor("a"), factor("b"), factor("lone")) == (1, 2, 3))
        wait_for(lambda: [each["state"] for each in entries(server, "c")] == ["UNAVAILABLE"])
        assert "failed to load" in error_of(server.http.get("/v2/health/ready"), 503)

        (folder / "a/2").mkdir()
        with (folder / "a/2/model.onnx").open("wb", buffering=0) as stalled:
            stalled.write(times(2)[:40])
            (folder / "b.onnx").unlink()
            shutil.rmtree(folder / "c")
            wait_for(lambda: "reason" in entries(server, "a")[0])
            assert factor("a") == 1
            stalled.write(times(2)[40:])
        wait_for(lambda: factor_of(server.infer("a", ROW)) == 2)

        assert server.index() == [
            {"name": "a", "version": "2", "state": "READY"},
            {"name": "lone", "version": "1", "state": "READY"},
        ]
        assert server.http.get("/v2/health/ready").status_code == 200
        assert server.log.read_text().count("loaded lone") == 1
        assert error_of(server.http.post("/v2/repository/models/a/unload"), 403)
