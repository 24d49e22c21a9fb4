// The page's state, and the controls that change it.

class Report {
  constructor(trace) {
    this.trace = trace;
    this.timeline = new Timeline(byId("timeline"), this, false);
    this.lanes = new TagLanes(byId("lanes"), this, false);
    this.map = new AddressMap(byId("map"), this);

    byId("places").append(...trace.places.map((place) =>
      element("button", { place, onclick: () => this.showPlace(place) }, place.name)));
    byId("axis").onchange = () => this.setAxis(this.view.place);
    byId("colour").onchange = () => this.setColours();
    byId("to-peak").onclick = () => this.setMoment(this.view.place.peakEvent);
    byId("reset").onclick = () => {
      this.view.reset();
      this.repaint();
    };
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.repaint();
    new ResizeObserver(() => this.repaint()).observe(byId("map"));
    this.showPlace(trace.places.reduce((a, b) => (b.peakLive > a.peakLive ? b : a)));
  }

  showPlace(place) {
    for (const button of byId("places").children) {
      button.setAttribute("aria-pressed", button.place === place);
    }
    const [axis, colour] = [byId("axis"), byId("colour")];
    axis.disabled = !place.hasTimes;
    if (axis.disabled) axis.value = "events";
    colour.options[0].disabled = !place.hasSites;
    colour.value = place.hasSites ? "site" : "size";
    byId("reserved-key").hidden = place.peakReserved === 0;
    byId("spill-hint").hidden = !mayHaveSpilled(this.trace, place);
    byId("live-key").textContent = place.changes.length > 0 ? "live and awake" : "live";
    byId("asleep-key").hidden = place.changes.length === 0;
    for (const part of document.querySelectorAll(".with-tags")) part.hidden = place.tags.length === 0;
    byId("lanes-hint").hidden = place.tags.length <= MOST_LANES;
    this.lanes.showPlace(place);

    this.groupKeys = place.hasSites ? place.site : place.size;
    this.selection = null;
    this.moment = place.peakEvent;
    showFigures(place);
    showSizes(place);
    this.setAxis(place);
    this.setColours();
  }

  setAxis(place) {
    this.view = new View(place, byId("axis").value === "time");
    this.repaint();
  }

  keysBy(property, place) {
    if (property === "stream") return place.stream;
    if (property === "size") return new Uint32Array(place.size.subarray(0, place.blocks).map(sizeClass));
    // The sites that hold the most take the palette first, so that they differ from one another.
    const ranks = new Map(groupsLiveAt(this, place.peakEvent, true).map(({ key }, rank) => [key, rank]));
    return place.site.map((site) => ranks.get(site) ?? ranks.set(site, ranks.size).get(site));
  }

  setColours() {
    const { place } = this.view;
    this.colourKeys = this.keysBy(byId("colour").value, place);
    showGroups(byId("leaks"), this, place.events - 1, false);
    this.setMoment(this.moment);
    this.repaint();
  }

  setMoment(event) {
    const { place } = this.view;
    const isPeak = event === place.peakEvent;
    const when = isPeak ? "the peak" : this.view.describeEvent(event);
    const asleep = place.live[event] - place.awake[event];
    this.moment = event;
    byId("held-title").textContent = `Held at ${when}`;
    byId("held-asleep").textContent = `Not listed: ${formatBytes(asleep)} asleep.`;
    byId("held-asleep").hidden = asleep === 0;
    byId("tags-title").textContent = `Tags at ${when}`;
    byId("to-peak").hidden = isPeak;
    showGroups(byId("held"), this, event, true);
    showTags(place, event);
    this.redraw();
  }

  // Picks out one site's or one size's blocks in the map. Selecting it again lets go.
  select(key) {
    this.selection = key === null || key === this.selection?.key ? null : { key, keys: this.groupKeys };
    markSelection(this);
    this.repaint();
  }

  repaint() {
    this.map.invalidate();
    this.redraw();
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.timeline.draw();
      this.lanes.draw();
      this.map.draw();
    });
  }
}

// Nothing spilled before version 2.
function mayHaveSpilled(trace, place) {
  return trace.version >= 2 && place.peakReserved > 0 &&
    place.awake.some((bytes, event) => bytes > place.reserved[event]);
}

function warningsAbout(trace) {
  return [
    ...trace.notes,
    trace.places.length === 0 && "The trace has no allocations.",
    trace.cutOffLine > 0 && `The trace is cut off in line ${formatCount(trace.cutOffLine)}.`,
    trace.foreignLines > 0 &&
      `Lines that are not rows of the log, which are left out: ${formatCount(trace.foreignLines)}.`,
    trace.unknownFrees > 0 &&
      `Frees of blocks from before the trace began, which are left out: ${formatCount(trace.unknownFrees)}.`,
    trace.failedAllocations > 0 && `Allocations that failed: ${formatCount(trace.failedAllocations)}.`,
  ].filter(Boolean).join(" ");
}

async function start() {
  const status = byId("status");
  try {
    const trace = await readTrace(byId("data").textContent);
    byId("data").remove();
    byId("title").textContent = trace.title;
    document.title = `${trace.title} - ${document.title}`;
    status.textContent = warningsAbout(trace);
    status.hidden = status.textContent === "";
    document.querySelector("main").hidden = trace.places.length === 0;
    return trace.places.length > 0 ? new Report(trace) : null;
  } catch (error) {
    status.hidden = false;
    status.textContent = `This report cannot be shown (${error}). The file may be damaged, or the browser older than 2023.`;
    throw error;
  }
}

const loaded = start();
