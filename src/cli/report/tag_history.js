// What one tag did in one place.

class TagHistory {
  constructor(name) {
    this.name = name;
    // The tag's own events, and its device bytes after each.
    this.events = [];
    this.resident = [];
    this.sleeping = [];
    this.peakResident = this.peakSleeping = 0;
    this.liveBytes = 0;
    this.changes = []; // Its sleeps and wakes.
    this.naps = []; // It sleeps after each event from `from` to `to` - 1.
  }

  get isAsleep() {
    return this.naps.at(-1)?.to === Infinity;
  }

  get asleepBytes() {
    return this.isAsleep ? this.liveBytes : 0;
  }

  addBytes(event, resident, sleeping) {
    this.events.push(event);
    this.resident.push(resident);
    this.sleeping.push(sleeping);
    this.peakResident = Math.max(this.peakResident, resident);
    this.peakSleeping = Math.max(this.peakSleeping, sleeping);
  }

  addChange(event, isSleep, copiedBytes) {
    this.changes.push({ event, isSleep, copiedBytes, liveBytes: this.liveBytes });
    if (isSleep && !this.isAsleep) this.naps.push({ from: event, to: Infinity });
    if (!isSleep && this.isAsleep) this.naps.at(-1).to = event;
  }

  bytesAfter(event) {
    const last = countWhile(this.events.length, (i) => this.events[i] <= event) - 1;
    return { resident: this.resident[last] ?? 0, sleeping: this.sleeping[last] ?? 0 };
  }

  // The position in `naps` of the first that is not over at `event`.
  firstNapFrom(event) {
    return countWhile(this.naps.length, (i) => this.naps[i].to <= event);
  }

  sleepsAfter(event) {
    return this.naps[this.firstNapFrom(event)]?.from <= event;
  }
}

// Undefined for an untagged block.
function tagOf(place, block) {
  return place.tags.length > 0 ? place.tagsByNumber[place.tagNumber[block]] : undefined;
}
