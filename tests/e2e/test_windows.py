"""--since and --until mean the same in every format. The history has a file for each hour."""
import collections
import gzip
import re

import made_session
from harness import Case
from made_session import Commit

START = 1_699_999_200
SAMPLES = {"at_one": 11, "at_two": 23, "at_three": 47}
MIDDLE = (f"--since=@{START + 1800}", f"--until=@{START + 5400}")


class Formats(Case):
    def setUp(self):
        super().setUp()
        for hour, (name, samples) in enumerate(SAMPLES.items()):
            start = START + 3600 * hour
            counts = collections.Counter({(b"/bin/app", (b"main", name.encode())): samples})
            made_session.write(self.dir / "oprofile_data",
                               [Commit(hour, hour, start, start + 10, counts)], sealed=hour < 2)

    def written(self, *arguments):
        """The functions that the output names, and all that was said."""
        notes = self.call("opreport", "-o", "out", *arguments, env={"TZ": "UTC"}).stderr
        data = (self.dir / "out").read_bytes()
        text = (gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data).decode("latin-1")
        return set(re.findall("|".join(SAMPLES), text)), text + notes

    def test_each_has_only_the_window_and_says_what_it_covers(self):
        shapes = [[f"--format={form}", shape] for form in ("text", "json", "csv")
                  for shape in ("-l", "-c", "--view=tree", "--view=timeline")]
        shapes += [[f"--format={form}"]
                   for form in ("html", "svg", "pprof", "speedscope", "callgrind", "folded")]
        for shape in shapes:
            names, said = self.written(*shape, *MIDDLE)
            self.assertEqual(names, {"at_two"}, shape)
            self.assertRegex(said, "(?s)2023-11-14[ T]23:00:00.*2023-11-14[ T]23:00:10", shape)
            self.assertEqual(self.written(*shape, MIDDLE[0])[0], {"at_two", "at_three"}, shape)

    def test_a_features_format_has_only_the_window(self):
        self.assertIn("2023-11-14 23:00:10", self.written("--format=spproto", *MIDDLE)[1])
        self.call("opimport", "out")
        self.assertEqual([event["samples"] for event in self.report()["events"]], [23])
