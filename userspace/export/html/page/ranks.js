// SPDX-License-Identifier: BSD-2-Clause
// A job's ranks side by side, on common scales.

// A small graph of a rank's steps. A bin has each part's mean in microseconds, or is null if it has
// no steps.
class RankGraph extends Graph {
  constructor(bins, parts, maxTime) {
    super("The rank's step time by cause, from the first step to the last");
    Object.assign(this, { bins, parts, maxTime });
  }

  height() {
    return 30;
  }

  draw() {
    const xOf = (index) => Math.round((index * this.width) / this.bins.length);
    const gap = this.width / this.bins.length > 6 ? 1 : 0;

    this.bins.forEach((bin, index) => {
      let y = this.height();

      for (const part of bin ? this.parts : []) {
        const height = (bin[part.index] / this.maxTime) * this.height();
        this.box(
          paintOf(part.key),
          xOf(index),
          (y -= height),
          xOf(index + 1) - xOf(index) - gap,
          height,
        );
      }
    });
  }
}

// `opener(rank)` returns a function that shows the rank in full, or false if the page lacks it.
function jobView(job, index, allParts, opener) {
  const { ranks } = job;
  const parts = allParts.filter((part) => ranks.some((rank) => rank.parts_ns[part.index]));
  const longest = maxOf(ranks, (rank) => rank.whole_ns);
  const tallest = maxOf(ranks, (rank) =>
    maxOf(rank.bins.filter(Boolean), (bin) => sumOf(bin, Number)),
  );
  const meanBar = (rank) =>
    bar(parts.map((part) => [paintOf(part.key), rank.parts_ns[part.index] / longest]));
  const columns = [
    ["rank", "word", (rank) => (opener(rank) ? button(rank.name, opener(rank)) : rank.name)],
    ["step", "figure", (rank) => formatDuration(rank.mean_ns)],
    ["a mean step", "graph", meanBar],
    ["over the run", "graph", (rank) => new RankGraph(rank.bins, parts, tallest).canvas],
    ["input", "figure", (rank) => formatShare(rank.input_share, 1)],
    ["waits for others", "figure", (rank) => formatShare(rank.waited_share, 1)],
    ["delays each by", "figure", (rank) => formatDuration(rank.delay_ns)],
  ];
  return section(
    `job-${index}`,
    `${plural(job.rank_count, "rank")} side by side`,
    null,
    element(
      "div.legend",
      parts.map((part) => labelled(paintOf(part.key), part.label)),
    ),
    table("Ranks", columns, ranks),
    note(
      "Those that delay the others most come first.",
      ranks.length < job.rank_count && ` The page has ${ranks.length}, and --json lists them all.`,
    ),
  );
}
