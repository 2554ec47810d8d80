"""What the tests of importing perf.data share."""
import collections
import re

from harness import Case


class ReplayCase(Case):
    def load(self, source, **more):
        """Imports a file or some bytes, with a build-id cache of the test's own."""
        if isinstance(source, bytes):
            (self.dir / "made.data").write_bytes(source)
            source = "made.data"
        return self.call("opimport", source, env={"HOME": str(self.dir)}, **more)

    def sums(self, *keys, field="samples", report=None):
        found = collections.Counter()
        for row in (report or self.report(*["-l"] * ("symbol" in keys)))["rows"]:
            found[tuple(row[key] for key in keys) if keys[1:] else row[keys[0]]] += row[field]
        return +found

    def losses(self, report=None):
        found = collections.Counter()
        for loss in (report or self.report())["losses"]:
            found[loss["cause"]] += loss["count"]
        return found

    def folded(self):
        lines = self.call("opreport", "--format=folded").stdout.splitlines()
        return {stack: int(weight) for stack, weight in (line.rsplit(" ", 1) for line in lines)}

    def build_id(self, path):
        return bytes.fromhex(re.search(r"Build ID: (\w+)", self.call("readelf", "-n", path).stdout)[1])
