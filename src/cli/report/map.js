// Each block as a rectangle of addresses against time.
//
// Drawing them one by one costs their area. Instead each adds its colour at four corners of a grid,
// and one running sum over the grid fills them all in, averaging those that share a pixel. If even
// that is slow, a gesture stretches the last picture, and a sharp one follows when it pauses.

const PALETTE = [
  [66, 125, 220], [240, 150, 55], [60, 170, 125], [222, 90, 100], [145, 110, 210], [50, 175, 200],
  [205, 180, 55], [215, 115, 180], [130, 175, 70], [160, 120, 90], [95, 105, 175], [235, 125, 90],
];
const DIMMED = [190, 195, 203];
const FULL_WEIGHT = 128; // Of a block that covers a whole pixel.
const ASLEEP_WEIGHT = 1; // The palest that still shows.
const QUICK_MS = 8;
const PAUSE_MS = 120;

const colourOf = (key) => PALETTE[key % PALETTE.length];

class AddressMap extends Chart {
  constructor(canvas, state) {
    super(canvas, state, true);
    this.picture = document.createElement("canvas");
    this.invalidate();
  }

  // Call it when anything but the zoom changes.
  invalidate() {
    this.shown = null;
  }

  // Four sums for each pixel: red, green and blue times the weight, and the weight.
  addCorners(width, height) {
    const { view, colourKeys, selection } = this.state;
    const { position, place } = view;
    const { blocks, born, died, offset, size } = place;
    const [left, top] = [view.across.from, view.addresses.to];
    const [xScale, yScale] = [width / view.across.length, height / view.addresses.length];
    const stride = 4 * (width + 1);
    const sums = new Int32Array(stride * (height + 1));
    const add = (index, colour, weight) => {
      sums[index] += colour[0] * weight;
      sums[index + 1] += colour[1] * weight;
      sums[index + 2] += colour[2] * weight;
      sums[index + 3] += weight;
    };
    // The block from one event to another.
    const addStretch = (block, from, to, fullWeight) => {
      const x0 = (position[from] - left) * xScale;
      const x1 = (position[to] - left) * xScale;
      const y1 = (top - offset[block]) * yScale;
      const y0 = y1 - size[block] * yScale;
      if (x0 >= width || x1 < 0 || y1 <= 0 || y0 >= height) return;

      // A large block leaves a pixel free, to part it from its neighbours.
      const column = Math.max(0, x0) | 0;
      const row = Math.max(0, y0) | 0;
      const columnEnd = Math.max(column + 1, Math.min(width, x1 - x0 > 6 ? x1 - 1 : x1) | 0);
      const rowEnd = Math.max(row + 1, Math.min(height, y1 - y0 > 6 ? y1 - 1 : y1) | 0);
      let weight = 1 + (((fullWeight - 1) * Math.min(1, x1 - x0) * Math.min(1, y1 - y0)) | 0);
      let colour = colourOf(colourKeys[block]);
      if (selection && selection.keys[block] !== selection.key) colour = DIMMED;
      else if (selection) weight = fullWeight;
      add(row * stride + 4 * column, colour, weight);
      add(row * stride + 4 * columnEnd, colour, -weight);
      add(rowEnd * stride + 4 * column, colour, -weight);
      add(rowEnd * stride + 4 * columnEnd, colour, weight);
    };
    for (let block = 0; block < blocks && (position[born[block]] - left) * xScale < width; block++) {
      let awakeFrom = born[block];
      const tag = tagOf(place, block);
      for (let nap = tag?.firstNapFrom(awakeFrom); tag && tag.naps[nap]?.from < died[block]; nap++) {
        const { from, to } = tag.naps[nap];
        addStretch(block, awakeFrom, from, FULL_WEIGHT);
        awakeFrom = Math.min(to, died[block]);
        addStretch(block, from, awakeFrom, ASLEEP_WEIGHT);
      }
      if (awakeFrom < died[block]) addStretch(block, awakeFrom, died[block], FULL_WEIGHT);
    }
    return sums;
  }

  paint() {
    const started = performance.now();
    const { width, height } = Object.assign(this.picture, {
      width: this.plot.width,
      height: this.plot.height,
    });
    const sums = this.addCorners(width, height);
    const image = new ImageData(width, height);
    const pixels = image.data;
    const columns = new Int32Array(4 * width);
    for (let row = 0, corner = 0, pixel = 0; row < height; row++, corner += 4) {
      let red = 0, green = 0, blue = 0, weight = 0;
      for (let column = 0; column < columns.length; column += 4, corner += 4, pixel += 4) {
        red += columns[column] += sums[corner];
        green += columns[column + 1] += sums[corner + 1];
        blue += columns[column + 2] += sums[corner + 2];
        weight += columns[column + 3] += sums[corner + 3];
        if (weight === 0) continue;
        pixels[pixel] = red / weight;
        pixels[pixel + 1] = green / weight;
        pixels[pixel + 2] = blue / weight;
        pixels[pixel + 3] = 90 + (165 * weight) / FULL_WEIGHT; // The smallest block still shows.
      }
    }
    this.picture.getContext("2d").putImageData(image, 0, 0);
    const { across, addresses } = this.state.view;
    this.shown = { across: { ...across }, addresses: { ...addresses } };
    this.isQuick = performance.now() - started < QUICK_MS;
  }

  draw() {
    this.begin();
    const { context, plot } = this;
    const { addresses, place } = this.state.view;
    clearTimeout(this.sharpen);
    if (!this.shown || this.isQuick) {
      this.paint();
    } else {
      this.sharpen = setTimeout(() => {
        this.invalidate();
        this.state.redraw();
      }, PAUSE_MS);
    }

    const yOf = (offset) => ((addresses.to - offset) / addresses.length) * plot.height;
    const [x, y] = [this.xOf(this.shown.across.from), yOf(this.shown.addresses.to)];
    context.save();
    context.beginPath();
    context.rect(0, 0, plot.width, plot.height);
    context.clip();
    context.imageSmoothingEnabled = false;
    context.drawImage(this.picture, x, y, this.xOf(this.shown.across.to) - x, yOf(this.shown.addresses.from) - y);
    context.restore();

    const step = 2 ** Math.max(0, Math.ceil(Math.log2(addresses.length / 9)));
    for (let tick = Math.ceil(addresses.from / step); tick * step < addresses.to; tick++) {
      this.label(formatAddress(place, tick * step), -8, yOf(tick * step), "right");
    }
    // Marks where unused addresses are left out.
    const { regions } = place;
    for (let row = 0; row < plot.height; row++) {
      const below = (y) => countWhile(regions.length, (i) => yOf(regions[i].offset) > y);
      if (below(row) > Math.max(1, below(row + 1))) context.fillRect(-5, row, 5, 1);
    }
    this.finish();
  }

  // The block under the pointer, or the nearest within two pixels, or -1.
  blockUnder(point) {
    const { position, across, addresses, place } = this.state.view;
    const [x, y] = [across.at(point.x), addresses.at(point.y)];
    const [xScale, yScale] = [this.plot.width / across.length, this.plot.height / addresses.length];
    let [nearest, least] = [-1, 2];
    for (let block = 0; block < place.blocks; block++) {
      const early = (position[place.born[block]] - x) * xScale;
      if (early > least) break;
      const above = (place.offset[block] - y) * yScale;
      const below = -above - place.size[block] * yScale;
      if (above > least || below > least) continue;
      const late = (x - position[place.died[block]]) * xScale;
      const distance = Math.max(0, early, late, above, below);
      if (distance < least) [nearest, least] = [block, distance];
    }
    return nearest;
  }

  describe(point) {
    const block = this.blockUnder(point);
    if (block < 0) return "";
    const { view, trace } = this.state;
    const { place } = view;
    const died = place.died[block];
    const tag = tagOf(place, block);
    const isAsleep = tag?.sleepsAfter(view.eventAt(view.across.at(point.x)));
    return [
      `${formatCount(place.size[block])} bytes at ${formatAddress(place, place.offset[block])}`,
      ...(place.hasSites ? [trace.sites[place.site[block]].name] : []),
      ...(tag ? [`tag${isAsleep ? ", asleep" : ""}: ${tag.name}`] : []),
      `stream: ${trace.streams[place.stream[block]]}`,
      `allocated at ${view.describeEvent(place.born[block])}`,
      died < place.events ? `freed at ${view.describeEvent(died)}` : "never freed",
    ].join("\n");
  }

  click(point) {
    const block = this.blockUnder(point);
    this.state.select(block < 0 ? null : this.state.groupKeys[block]);
  }
}
