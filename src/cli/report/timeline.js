// Live and reserved bytes. Each column of pixels shows its highest value, so no spike is lost.

const MARK_PIXELS = 4; // Half the width of the mark of a sleep or a wake.

class Timeline extends Chart {
  // Each of `values` holds from its entry of `positions` on.
  columnPeaks(values, positions) {
    const { across } = this.state.view;
    const peaks = new Float64Array(this.plot.width);
    let index = countWhile(values.length, (i) => positions[i] <= across.from) - 1;
    for (let column = 0; column < peaks.length; column++) {
      const end = across.at((column + 1) / peaks.length);
      let peak = index < 0 ? 0 : values[index];
      while (index + 1 < values.length && positions[index + 1] < end) {
        if (values[++index] > peak) peak = values[index];
      }
      peaks[column] = peak;
    }
    return peaks;
  }

  outline(values, top, height = this.plot.height, positions = this.state.view.position) {
    const path = new Path2D();
    this.columnPeaks(values, positions).forEach((bytes, column) => {
      path.lineTo(column + 0.5, (1 - bytes / top) * height);
    });
    return path;
  }

  // The outline and what is below it, apart from what is below `floor`.
  drawArea(outline, height, colour, floor) {
    const { context, plot } = this;
    const area = new Path2D();
    for (const edge of floor ? [outline, floor] : [outline]) {
      const below = new Path2D(edge);
      below.lineTo(plot.width, height);
      below.lineTo(0, height);
      area.addPath(below);
    }
    context.fillStyle = context.strokeStyle = cssColour(colour);
    context.globalAlpha = 0.18;
    context.fill(area, "evenodd");
    context.globalAlpha = 1;
    context.lineJoin = "bevel";
    context.stroke(outline);
  }

  // A triangle that points down for each sleep, and up for each wake.
  drawMarks(changes) {
    const { context, plot } = this;
    const { position } = this.state.view;
    const marks = new Path2D();
    const lastColumns = [-1, -1]; // Of a wake and of a sleep, so that a crowd is drawn once.
    for (const { event, isSleep } of changes) {
      const x = Math.round(this.xOf(position[event]));
      if (x < 0 || x > plot.width || x === lastColumns[Number(isSleep)]) continue;
      lastColumns[Number(isSleep)] = x;
      const [base, tip] = isSleep ? [2, 9] : [9, 2];
      marks.moveTo(x, tip);
      marks.lineTo(x + (isSleep ? -MARK_PIXELS : MARK_PIXELS), base);
      marks.lineTo(x + (isSleep ? MARK_PIXELS : -MARK_PIXELS), base);
    }
    context.fillStyle = cssColour("--asleep");
    context.fill(marks);
  }

  draw() {
    this.begin();
    const { context, plot } = this;
    const { place } = this.state.view;
    const top = 1.05 * Math.max(place.peakLive, place.peakReserved);

    const step = 2 ** Math.max(0, Math.ceil(Math.log2(top / 5)));
    for (let bytes = 0; bytes <= top; bytes += step) {
      const y = Math.round((1 - bytes / top) * plot.height);
      this.label(formatBytes(bytes), -8, y, "right");
      context.fillStyle = cssColour("--rule");
      context.fillRect(0, y, plot.width, 1);
    }

    const awake = this.outline(place.awake, top);
    if (place.changes.length > 0) {
      this.drawArea(this.outline(place.live, top), plot.height, "--asleep", awake);
      this.drawMarks(place.changes);
    }
    this.drawArea(awake, plot.height, "--live");
    if (place.peakReserved > 0) {
      context.strokeStyle = cssColour("--reserved");
      context.stroke(this.outline(place.reserved, top));
    }
    this.finish();
  }

  // The event that the column under the pointer shows.
  eventUnder(point) {
    const { view } = this.state;
    const last = view.eventAt(view.across.at(point.x + 1 / this.plot.width));
    let highest = view.eventAt(view.across.at(point.x));
    for (let event = highest; event <= last; event++) {
      if (view.place.awake[event] > view.place.awake[highest]) highest = event;
    }
    return highest;
  }

  describe(point) {
    const { view } = this.state;
    const { place } = view;
    const event = this.eventUnder(point);
    const reserved = place.peakReserved > 0 ? `, ${formatBytes(place.reserved[event])} reserved` : "";
    const asleep = place.live[event] - place.awake[event];
    const live = asleep > 0 ? `awake, ${formatBytes(asleep)} asleep` : "live";
    return `${formatBytes(place.awake[event])} ${live}${reserved}\n${view.describeEvent(event)}`;
  }

  click(point) {
    this.state.setMoment(this.eventUnder(point));
  }
}
