// SPDX-License-Identifier: BSD-2-Clause
// Lanes of labelled boxes along one axis: the base of both the timeline and the flame graphs. A
// lane is {boxes, title, isMinor, startsGroup}. A box is {start, end, label, appearance}. A lane's
// boxes are sorted and do not overlap.

const LANE = { height: 19, groupGap: 7, minLabelWidth: 24, pickRadius: 3 };

class LaneGraph extends ZoomingGraph {
  constructor(description, describe) {
    super(`${description} The arrow keys choose a box, and Enter zooms to it.`, 100);
    this.describe = describe;
    this.details = element("div.details", { "aria-live": "polite" });
    this.setLanes([], 0, 1);
  }

  setLanes(lanes, first, last) {
    this.lanes = lanes;
    this.bottom = this.top();
    for (const lane of lanes) {
      lane.y = this.bottom + (lane.startsGroup ? LANE.groupGap : 0);
      this.bottom = lane.y + LANE.height;
    }
    this.setRange(first, last);
    this.select(null);
  }

  top() {
    return 1;
  }

  left() {
    return 0;
  }

  height() {
    return this.bottom + 1;
  }

  anchor() {
    const box = this.selected?.box;
    return box && (Math.max(box.start, this.low) + Math.min(box.end, this.high)) / 2;
  }

  select(found) {
    this.selected = found;
    fill(this.details, found && this.describe(found.box));
    this.redraw();
  }

  nearestIn(lane, value) {
    const index = partition(lane.boxes, (box) => box.end <= value);
    const distance = (box) => (box ? Math.max(box.start - value, value - box.end, 0) : Infinity);
    const [before, after] = [lane.boxes[index - 1], lane.boxes[index]];
    const box = distance(before) < distance(after) ? before : after;

    return box && { lane, box, distance: distance(box) };
  }

  findAt(x, y) {
    const lane =
      x >= this.left() && this.lanes.find((each) => y >= each.y && y < each.y + LANE.height);
    const found = lane && this.nearestIn(lane, this.valueAt(x));
    return found && found.distance <= this.valueAt(x + LANE.pickRadius) - this.valueAt(x)
      ? found
      : null;
  }

  describeAt(x, y) {
    const found = this.findAt(x, y);
    return found && this.describe(found.box, true);
  }

  pickAt(x, y) {
    this.select(this.findAt(x, y));
  }

  zoomToSelection() {
    if (this.selected) this.show(this.selected.box.start, this.selected.box.end);
  }

  moveSelection(across, down) {
    const lanes = this.lanes.filter((lane) => lane.boxes.length);
    const { lane, box } = this.selected ?? {};
    const next = lanes[lane ? lanes.indexOf(lane) + down : 0];
    const beside = across && lane?.boxes[lane.boxes.indexOf(box) + across];
    const found = beside
      ? { lane, box: beside }
      : next && this.nearestIn(next, this.anchor() ?? this.low);

    if (!found) return;
    if (found.box.end < this.low || found.box.start > this.high) this.centreOn(found.box.start);
    this.select(found);
  }

  keys() {
    return {
      ArrowLeft: () => this.moveSelection(-1, 0),
      ArrowRight: () => this.moveSelection(1, 0),
      ArrowUp: () => this.moveSelection(0, -1),
      ArrowDown: () => this.moveSelection(0, 1),
      Enter: () => this.zoomToSelection(),
      Escape: () => this.select(null),
    };
  }

  // Returns the box's left edge and width in pixels, clipped to the view.
  extentOf(box) {
    const x = Math.min(Math.round(this.xOf(Math.max(box.start, this.low))), this.width - 1);
    return [x, Math.max(Math.round(this.xOf(Math.min(box.end, this.high))) - x, 1)];
  }

  isInView(box) {
    return box.start <= this.high && box.end >= this.low;
  }

  draw() {
    for (const lane of this.lanes) this.drawLane(lane);
    if (!this.selected || !this.isInView(this.selected.box)) return;
    const [x, width] = this.extentOf(this.selected.box);
    this.outline(x, this.selected.lane.y, width, LANE.height - 1);
  }

  drawLane({ boxes, y }) {
    let drawnUntil = -1;

    for (
      let index = partition(boxes, (box) => box.end < this.low);
      boxes[index]?.start <= this.high;
      index++
    ) {
      const box = boxes[index];
      const [x, width] = this.extentOf(box);

      // Where tiny boxes share a pixel, draw the one at its middle, which samples them by time.
      if (x + width <= drawnUntil && Math.round(this.xOf(box.end)) <= x) continue;
      drawnUntil = x + width;
      this.box(box.appearance, x, y, width > 3 ? width - 1 : width, LANE.height - 1);
      const label = width >= LANE.minLabelWidth && this.shortened(box.label, width - 9);
      if (!label) continue;
      this.box(box.appearance.colour, x + 2, y + 2, this.textWidth(label) + 4, LANE.height - 5);
      this.write(label, x + 4, y + LANE.height / 2, "left", LABEL_INK);
    }
  }
}
