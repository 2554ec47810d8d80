"""Samples by cgroup, container and unit, in cgroups of the test's own."""
from collecting import CLOCK, CollectorCase, split, total
from harness import needs

ID = "5eed" * 16


class Cgroups(CollectorCase):
    def script(self):
        """A shell that moves twice, and runs a brief program in each place."""
        self.top = self.new_cgroup()
        lines = []
        for name, seconds in (("web.service", 0.05), (f"docker-{ID}.scope", 0.15)):
            (self.top / name).mkdir()
            self.addCleanup((self.top / name).rmdir)
            lines.append(f"echo $$ > {self.top / name}/cgroup.procs; {split()} {seconds}")
        return "sh", "-c", "; ".join(lines) + "; true"

    def assert_told_apart(self):
        groups = total(self.report("--group-by=cgroup", "split")["rows"], "group")
        web, docker = (f"/{self.top.name}/{name}" for name in ("web.service", f"docker-{ID}.scope"))
        self.assertEqual(set(groups), {web, docker})
        for term, path in (("unit:web", web), ("container:5eed5e", docker), ("cgroup:*.scope", docker)):
            self.assertEqual(self.samples("split", term), groups[path], term)
        self.assertEqual(self.samples("split", f"cgroup:/{self.top.name}"), sum(groups.values()))
        return groups[web], groups[docker]

    def test_brief_processes_and_a_parent_that_moves(self):
        self.call("operf", "-e", CLOCK, *self.script())
        web, docker = self.assert_told_apart()
        folded = self.call("opreport", "--format=folded", "--group-by=container,app", "split").stdout
        self.assertEqual({line.split(";")[0] for line in folded.splitlines()},
                         {"[none] split", f"{ID[:12]} split"})
        self.assertRegex(self.call("opreport", "--group-by=unit", "split").stdout,
                         rf"\n +{web} +[\d.]+ web.service\n")
        self.refused("opreport", "unit:mail", saying="no unit matches 'mail'.*web.service")
        rows = self.report("--view=timeline", "--since=1h", "container:5eed", "split")["rows"]
        self.assertEqual(sum(row["samples"] for row in rows), docker)
        self.assertIn("leaf_sixty", [row["top1"] for row in rows])

    @needs("perf")
    def test_a_recording_of_perf(self):
        self.call("perf", "record", "--all-cgroups", "-N", "-e", "cpu-clock", "-o", "perf.data",
                  *self.script())
        self.call("opimport", "perf.data")
        self.assert_told_apart()
