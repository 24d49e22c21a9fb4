// What the charts share: the part of the trace in view, their frame, and the gestures.

const byId = (id) => document.getElementById(id);
const cssColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);

const CHART_MARGIN_PIXELS = 30; // Above and below a plot, together.

// The part [from, to] of the range [least, most].
class Span {
  constructor(least, most, narrowest) {
    Object.assign(this, { least, most, narrowest, from: least, to: most });
  }

  get length() {
    return this.to - this.from;
  }

  at(fraction) {
    return this.from + fraction * this.length;
  }

  show(from, length) {
    this.from = Math.max(this.least, Math.min(from, this.most - length));
    this.to = this.from + length;
  }

  pan(fraction) {
    this.show(this.at(fraction), this.length);
  }

  // Keeps the point at `fraction` where it is.
  zoom(factor, fraction) {
    const length = Math.min(this.most - this.least, Math.max(this.narrowest, this.length * factor));
    this.show(this.at(fraction) - fraction * length, length);
  }
}

class View {
  constructor(place, byTime) {
    this.place = place;
    this.byTime = byTime;
    // Where each event is along the axis. One more entry ends the blocks that were never freed.
    this.position = new Float64Array(place.events + 1).map((_, event) => event);
    if (byTime) {
      this.position.set(place.time);
      const last = place.time[place.events - 1];
      this.position[place.events] = last + (last - place.time[0]) / 200;
    }
    this.tagPositions = new Map();
    this.reset();
  }

  // Where each of the tag's own events is along the axis.
  positionsOf(tag) {
    if (!this.tagPositions.has(tag)) {
      this.tagPositions.set(tag, Float64Array.from(tag.events, (event) => this.position[event]));
    }
    return this.tagPositions.get(tag);
  }

  reset() {
    this.across = new Span(this.position[0], this.position[this.place.events], 1);
    this.addresses = new Span(0, this.place.span, 256);
  }

  // The last event at or before this position.
  eventAt(position) {
    return Math.max(0, countWhile(this.place.events, (i) => this.position[i] <= position) - 1);
  }

  describeEvent(event) {
    const { place } = this;
    const time = place.hasTimes ? `, ${formatTime(place.time[event], 1000)}` : "";
    return `event ${formatCount(event + 1)}${time}`;
  }
}

// A canvas with margins for its labels. Subclasses give draw() and describe().
class Chart {
  constructor(canvas, state, zoomsAddresses) {
    Object.assign(this, { canvas, state, zoomsAddresses, context: canvas.getContext("2d") });
    canvas.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    canvas.addEventListener("keydown", (event) => this.onKey(event));
    canvas.addEventListener("pointermove", (event) => this.onMove(event));
    canvas.addEventListener("pointerleave", () => (byId("tip").hidden = true));
    canvas.addEventListener("pointercancel", () => (this.drag = null));
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      this.drag = { last: this.locate(event), start: event };
    });
    canvas.addEventListener("pointerup", (event) => {
      const start = this.drag?.start;
      this.drag = null;
      if (start && Math.hypot(event.x - start.x, event.y - start.y) < 4) this.click(this.locate(event));
    });
  }

  // Clears the canvas, and moves the origin to the top left corner of the plot.
  begin() {
    const { canvas, context } = this;
    const ratio = window.devicePixelRatio;
    this.plot = { left: 112, top: 8, height: canvas.clientHeight - CHART_MARGIN_PIXELS };
    this.plot.width = Math.max(1, canvas.clientWidth - this.plot.left - 8);
    canvas.width = Math.round(canvas.clientWidth * ratio);
    canvas.height = Math.round(canvas.clientHeight * ratio);
    context.setTransform(ratio, 0, 0, ratio, this.plot.left * ratio, this.plot.top * ratio);
    context.font = "11px system-ui, sans-serif";
    context.textBaseline = "middle";
  }

  xOf(position) {
    const { across } = this.state.view;
    return ((position - across.from) / across.length) * this.plot.width;
  }

  label(text, x, y, align, colour = "--faint") {
    this.context.fillStyle = cssColour(colour);
    this.context.textAlign = align;
    this.context.fillText(text, x, y);
  }

  // The horizontal axis, and a line at the moment whose blocks are listed.
  finish() {
    const { context, plot } = this;
    const { view, moment } = this.state;
    const rough = view.across.length / Math.max(1, plot.width / 110);
    const decade = 10 ** Math.max(0, Math.floor(Math.log10(rough)));
    const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= rough);
    for (let tick = Math.ceil(view.across.from / step); tick * step < view.across.to; tick++) {
      const x = this.xOf(tick * step);
      const text = view.byTime ? formatTime(tick * step, step) : formatCount(tick * step);
      if (x < plot.width - 3 * text.length) this.label(text, x, plot.height + 13, "center");
      context.fillRect(Math.round(x), plot.height, 1, 4);
    }
    context.strokeStyle = cssColour("--rule");
    context.strokeRect(-0.5, -0.5, plot.width + 1, plot.height + 1);

    const x = this.xOf(view.position[moment]);
    if (x < 0 || x > plot.width) return;
    context.strokeStyle = cssColour("--text");
    context.setLineDash([3, 3]);
    context.stroke(new Path2D(`M ${Math.round(x) + 0.5} 0 v ${plot.height}`));
  }

  // As fractions of the plot, from its bottom left corner.
  locate(event) {
    const { plot } = this;
    return {
      x: (event.offsetX - plot.left) / plot.width,
      y: 1 - (event.offsetY - plot.top) / plot.height,
    };
  }

  pan(x, y) {
    this.state.view.across.pan(x);
    if (this.zoomsAddresses) this.state.view.addresses.pan(y);
    this.state.redraw();
  }

  zoom(factor, point, across, addresses) {
    if (across || !this.zoomsAddresses) this.state.view.across.zoom(factor, point.x);
    if (addresses && this.zoomsAddresses) this.state.view.addresses.zoom(factor, point.y);
    this.state.redraw();
  }

  onWheel(event) {
    event.preventDefault();
    const pixels = (event.deltaY || event.deltaX) * (event.deltaMode === 0 ? 1 : 30);
    this.zoom(Math.exp(pixels / 400), this.locate(event), !event.altKey, !event.shiftKey);
    byId("tip").hidden = true;
  }

  onKey(event) {
    if (event.ctrlKey || event.metaKey) return;
    const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowDown: [0, -1], ArrowUp: [0, 1] }[event.key];
    const factor = { "+": 0.5, "=": 0.5, "-": 2 }[event.key];
    if (step) this.pan(step[0] / 10, step[1] / 10);
    if (factor) this.zoom(factor, { x: 0.5, y: 0.5 }, true, true);
    if (step || factor) event.preventDefault();
  }

  onMove(event) {
    const point = this.locate(event);
    if (this.drag) {
      this.pan(this.drag.last.x - point.x, this.drag.last.y - point.y);
      this.drag.last = point;
    }
    const inside = point.x >= 0 && point.x <= 1 && point.y >= 0 && point.y <= 1;
    const tip = byId("tip");
    tip.textContent = inside && !this.drag ? this.describe(point) : "";
    tip.hidden = tip.textContent === "";
    tip.style.left = "0"; // Its width is measured with the whole window to grow into.
    const right = document.documentElement.clientWidth - tip.offsetWidth - 4;
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, right))}px`;
    tip.style.top = `${Math.min(event.clientY + 14, window.innerHeight - tip.offsetHeight - 4)}px`;
  }
}
