// A lane for each tag, with its resident and sleeping bytes, its sleeps and its wakes.

const MOST_LANES = 8;
const LANE_PIXELS = 46;
const LANE_HEADROOM = 10; // For the marks.

const laneTop = (tag) => Math.max(tag.peakResident, tag.peakSleeping);

function describeChange({ isSleep, copiedBytes, liveBytes }) {
  if (copiedBytes > 0) return `${isSleep ? "sleep" : "wake"}: ${formatBytes(copiedBytes)} copied ${isSleep ? "to the host" : "back"}`;
  if (!isSleep) return "wake: nothing copied back";
  return liveBytes > 0 ? `sleep: ${formatBytes(liveBytes)} dropped` : "sleep: nothing to copy";
}

class TagLanes extends Timeline {
  // The tags that are left out are the smallest.
  showPlace(place) {
    const largest = new Set([...place.tags].sort((a, b) => laneTop(b) - laneTop(a)).slice(0, MOST_LANES));
    this.tags = place.tags.filter((tag) => largest.has(tag));
    this.canvas.style.height = `${this.tags.length * LANE_PIXELS + CHART_MARGIN_PIXELS}px`;
  }

  // As much of the name as fits in the margin.
  laneName(tag) {
    const letters = [...tag.name];
    const fits = (text) => this.context.measureText(text).width <= this.plot.left - 12;
    if (fits(tag.name)) return tag.name;
    const shortened = (count) => `${letters.slice(0, count).join("")}…`;
    return shortened(countWhile(letters.length, (i) => fits(shortened(i + 1))));
  }

  drawLane(tag) {
    const { context, plot } = this;
    const height = LANE_PIXELS - LANE_HEADROOM;
    const positions = this.state.view.positionsOf(tag);
    this.drawMarks(tag.changes);
    context.translate(0, LANE_HEADROOM);
    this.label(this.laneName(tag), -8, 9, "right", "--text");
    this.label(formatBytes(laneTop(tag)), -8, 23, "right");
    for (const [values, colour] of [[tag.sleeping, "--asleep"], [tag.resident, "--reserved"]]) {
      this.drawArea(this.outline(values, laneTop(tag) || 1, height, positions), height, colour);
    }
    context.translate(0, height);
    context.fillStyle = cssColour("--rule");
    context.fillRect(0, 0, plot.width, 1);
  }

  draw() {
    if (this.tags.length === 0) return;
    this.begin();
    this.context.save();
    for (const tag of this.tags) this.drawLane(tag);
    this.context.restore();
    this.finish();
  }

  tagUnder(point) {
    return this.tags[Math.max(0, Math.min(this.tags.length - 1, Math.floor((1 - point.y) * this.tags.length)))];
  }

  // The sleep or wake whose mark is nearest to the pointer, if any is close.
  changeUnder(point) {
    let [nearest, least] = [null, MARK_PIXELS];
    for (const change of this.tagUnder(point).changes) {
      const distance = Math.abs(this.xOf(this.state.view.position[change.event]) - point.x * this.plot.width);
      if (distance <= least) [nearest, least] = [change, distance];
    }
    return nearest;
  }

  eventUnder(point) {
    return this.changeUnder(point)?.event ?? super.eventUnder(point);
  }

  describe(point) {
    const [tag, change, event] = [this.tagUnder(point), this.changeUnder(point), this.eventUnder(point)];
    const { resident, sleeping } = tag.bytesAfter(event);
    return [
      tag.name,
      ...(change ? [describeChange(change)] : []),
      `${formatBytes(resident)} resident, ${formatBytes(sleeping)} sleeping`,
      this.state.view.describeEvent(event),
    ].join("\n");
  }
}
