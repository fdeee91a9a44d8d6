const TAIL = 0.5; // seconds that the roll goes on after the last note

// The controls around a piano roll. A view has `versions`, and optionally the `chosen` one, a `caption`, the second to
// play `from`, the bounds of a `loop`, and colours `byVelocity`. While its `key` stays the same, so do the place, the
// zoom and the muted parts.
class Player {
  static analyses = new Map(); // promises, by file
  selection = null; // the numbers of the first and the last marked bar
  onSelect = null; // While this is set, dragging selects bars and does not scroll.

  // `actions` gives the buttons that follow a version's downloads.
  constructor(root, server, notice, actions) {
    Object.assign(this, { root, server, notice, actions, view: null });
    this.sound = new Sound(server, (error) => notify(notice, `There is no sound: ${error.message}`));
    this.listen();
  }

  find(selector) {
    return this.root.querySelector(selector);
  }

  listen() {
    const [roll, map] = [this.find(".roll"), this.find(".map")];
    const secondAt = (event) => this.left + ((event.offsetX - KEYS) / (roll.clientWidth - KEYS)) * this.span;
    this.find(".play").onclick = () => this.toggle();
    this.find(".in").onclick = () => this.zoom(1 / 1.6);
    this.find(".out").onclick = () => this.zoom(1.6);
    roll.onpointerdown = (event) => (this.drag = { x: event.clientX, second: secondAt(event), left: this.left, moved: false });
    roll.onpointermove = (event) => {
      if (!event.buttons || !this.drag || !(this.drag.moved ||= Math.abs(event.clientX - this.drag.x) > 5)) return;
      if (this.onSelect && this.analysis?.barLines.length) return this.select(this.drag.second, secondAt(event));
      this.scroll(this.drag.left - ((event.clientX - this.drag.x) / (roll.clientWidth - KEYS)) * this.span);
    };
    roll.onclick = (event) => this.drag?.moved || this.seek(secondAt(event));
    roll.onwheel = (event) => {
      if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(event.deltaY / 200), secondAt(event));
      else if (Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
      else this.scroll(this.left + (event.deltaX / roll.clientWidth) * this.span);
      event.preventDefault();
    };
    roll.onkeydown = (event) => {
      const second = { ArrowLeft: this.now - 5, ArrowRight: this.now + 5, Home: 0, End: this.scene.length }[event.key];
      if (second !== undefined) this.seek(second);
      else if (event.key === " ") this.toggle();
      else return;
      event.preventDefault();
    };
    map.onclick = (event) => this.seek((event.offsetX / map.clientWidth) * this.scene.length);
    new ResizeObserver(() => this.draw()).observe(roll);
    new MutationObserver(() => this.draw()).observe(document.body, { attributeFilter: ["class"] }); // dark mode
  }

  show(view) {
    const before = this.view;
    this.view = view;
    this.root.hidden = !view;
    if (view?.key !== before?.key) {
      this.sound.stop();
      const span = Math.min(Math.max(this.root.clientWidth / 32, 14), 36);
      Object.assign(this, { chosen: view?.chosen ?? 0, muted: new Set(), solo: null, span, scene: null });
      Object.assign(this, { now: view?.from ?? 0, colours: new Map(), low: 55, high: 79 });
      this.left = this.now - span / 5;
    }
    if (view) this.choose(this.chosen);
    if (view && before?.writing && !view.writing) this.seek(view.from ?? 0);
  }

  get ended() {
    return Boolean(this.scene) && this.now >= this.scene.length - TAIL;
  }

  // A version that is chosen at the end of another starts over.
  switchTo(index) {
    const ended = this.ended;
    this.choose(index);
    if (ended || this.ended) this.seek(this.view.from ?? 0);
  }

  choose(index) {
    const { view } = this;
    const notes = view.versions[(this.chosen = index)];
    const extreme = (pick, key, first) => view.versions.flatMap((version) => version[key]).reduce((a, b) => pick(a, b), first);
    this.low = extreme(Math.min, "pitch", this.low + 1) - 1;
    this.high = extreme(Math.max, "pitch", this.high - 1) + 1;
    const known = notes.labels.every((label) => label in PART_COLOURS);
    for (const label of notes.labels.filter((label) => !this.colours.has(label))) {
      const next = PALETTE[[...this.colours.keys()].filter((other) => other !== "prompt").length % PALETTE.length];
      this.colours.set(label, known || label === "prompt" ? PART_COLOURS[label] : next);
    }
    if (!notes.labels.includes(this.solo)) this.solo = null;
    const audible = notes.labels.map((label) => (this.solo === null ? !this.muted.has(label) : label === this.solo));
    const colours = notes.labels.map((label) => this.colours.get(label));
    const ends = Math.max(notes.end.reduce((a, b) => Math.max(a, b), 1000) / 1000, view.until ?? 0);
    this.scene = {
      ...{ notes, low: this.low, high: this.high, length: ends + TAIL, byVelocity: view.byVelocity },
      audible: (note) => audible[notes.part[note]],
      behind: (note) => colours[notes.part[note]] === GREY,
      colour: (note) => (view.byVelocity ? loudnessColour(notes.velocity[note]) : colours[notes.part[note]]),
    };
    this.map = paintMap(this.scene);
    if (this.sound.run) this.now = this.sound.now();
    this.sound.loop = view.loop;
    this.sound.load(notes.midi, audible.every(Boolean) ? "" : notes.part.map((part) => +!audible[part]).join(""));
    this.audible = audible;
    this.drawControls();
    this.analyse(view.versions[view.byVelocity ? 0 : index].midi);
    this.scroll(view.writing ? Math.max(this.left, (notes.start.at(-1) ?? 0) / 1000 - 0.9 * this.span) : this.left);
  }

  // The key, the chords and the bars come after the notes, so that those never wait for them.
  async analyse(midi) {
    if (midi === this.analysed) return;
    Object.assign(this, { analysed: midi, analysis: null });
    if (!midi) return;
    if (!Player.analyses.has(midi)) Player.analyses.set(midi, ask(this.server.analysis, { midi }));
    try {
      const analysis = await Player.analyses.get(midi);
      if (midi === this.analysed) this.analysis = analysis;
      this.draw();
    } catch {
      Player.analyses.delete(midi); // The ruler keeps to seconds, and the next redraw asks again.
      if (midi === this.analysed) this.analysed = null;
    }
  }

  drawControls() {
    const { view, chosen } = this;
    const version = view.versions[chosen];
    const versions = view.versions.map(({ name }, at) => button(name, () => this.switchTo(at), { pressed: at === chosen }));
    const downloads = (version.files ?? []).map(({ label, name, data }) =>
      button(label, () => download(name, data || version.midi), { className: "download" }),
    );
    if (this.audible.includes(false) && this.audible.includes(true) && version.midi) {
      downloads.unshift(button("What you hear", () => this.downloadAudible(), { className: "download heard" }));
    }
    keepingFocus(this.root, () => {
      this.find(".versions").replaceChildren(...(versions.length > 1 ? versions : []));
      this.find(".parts").replaceChildren(...(view.byVelocity ? [] : this.legend(version.labels)));
      this.find(".actions").replaceChildren(...downloads, ...this.actions(version));
    });
    this.find(".caption").textContent = view.caption ?? "";
    this.find(".play").disabled = !version.midi;
  }

  legend(labels) {
    const change = (edit) => () => (edit(), this.choose(this.chosen));
    const rank = (label) => (Object.keys(PART_COLOURS).indexOf(label) + 1 || 9) + label;
    return labels.toSorted((a, b) => rank(a).localeCompare(rank(b))).map((label) => {
      const name = make("span", "name", label);
      name.style.setProperty("--swatch", this.colours.get(label));
      const mute = change(() => this.muted.delete(label) || this.muted.add(label));
      const solo = change(() => (this.solo = this.solo === label ? null : label));
      return make("span", this.audible[labels.indexOf(label)] ? "part" : "part silent", [
        name,
        button("Mute", mute, { pressed: this.muted.has(label), label: `Mute ${label}` }),
        button("Solo", solo, { pressed: this.solo === label, label: `Solo ${label}` }),
      ]);
    });
  }

  async downloadAudible() {
    const { labels, title = this.view.name } = this.view.versions[this.chosen];
    const parts = this.solo ?? `without ${labels.filter((label) => this.muted.has(label)).join(", ")}`;
    const [name, { midi, muted }] = [`${title} ${parts}.mid`, this.sound];
    try {
      download(name, await ask(this.server.without_muted, { midi, muted }));
    } catch (error) {
      notify(this.notice, `There is no file: ${error.message}`);
    }
  }

  select(...seconds) {
    const starts = this.analysis.barLines.slice(0, -1);
    const bars = seconds.map((second) => Math.max(starts.findLastIndex((start) => start <= second), 0) + 1).sort((a, b) => a - b);
    if (`${bars}` === `${this.selection}`) return;
    this.onSelect((this.selection = bars));
    this.draw();
  }

  pause() {
    this.sound.stop();
    this.draw();
  }

  toggle() {
    if (this.sound.run) return this.pause();
    notify(this.notice);
    if (this.sound.midi) this.sound.play(this.ended ? (this.view.from ?? 0) : this.now);
    this.follows = true;
    this.draw();
  }

  seek(second) {
    this.now = Math.min(Math.max(second, 0), this.scene.length);
    if (this.sound.run) this.sound.play(this.now);
    const shows = this.now >= this.left && this.now <= this.left + this.span;
    this.scroll(shows ? this.left : this.now - this.span / 5);
    this.follows = true;
  }

  zoom(factor, around = Math.min(Math.max(this.now, this.left), this.left + this.span)) {
    const [span, follows] = [Math.max(Math.min(this.span * factor, this.scene.length), 2), this.follows];
    const left = around - ((around - this.left) * span) / this.span;
    this.span = span;
    this.scroll(left);
    this.follows = follows;
  }

  scroll(left) {
    this.span = Math.min(this.span, Math.max(this.scene.length, 2));
    this.left = Math.max(Math.min(left, this.scene.length - this.span), 0);
    this.follows = false;
    this.draw();
  }

  draw() {
    cancelAnimationFrame(this.frame);
    if (!this.view || !this.find(".roll").clientWidth) return;
    if (this.sound.run) this.now = Math.min(this.sound.now(), this.scene.length);
    if (this.sound.run && this.sound.now() > this.scene.length + 1) this.sound.stop();
    const playing = Boolean(this.sound.run);
    this.follows ||= playing && this.now > this.left + this.span && this.now < this.left + this.span + 0.5;
    if (playing && this.follows) {
      const left = this.now < this.left ? this.now : Math.max(this.left, this.now - 0.6 * this.span);
      this.left = Math.max(Math.min(left, this.scene.length - this.span), 0);
    }
    const scene = { ...this.scene, left: this.left, span: this.span, now: this.now, playing, analysis: this.analysis, selection: this.selection };
    drawRoll(this.find(".roll"), scene);
    drawMap(this.find(".map"), scene, this.map);
    this.root.dataset.state = this.sound.waiting ? "waiting" : playing ? "playing" : "paused";
    this.find(".play").ariaLabel = playing ? "Pause" : "Play";
    this.find(".time").textContent = `${minutes(this.now)} / ${minutes(this.scene.length)}`;
    this.find(".harmony").textContent = this.analysis ? describe(this.analysis, this.now) : "";
    if (playing) this.frame = requestAnimationFrame(() => this.draw());
  }
}

// The key, with the local one where that differs, the metre and the tempo.
function describe({ key, keys, metre, bpm }, second) {
  const local = keys.find(({ start, end }) => start <= second && second < end)?.label ?? key;
  const tonality = key ? withSigns(key) + (local === key ? "" : ` (here ${withSigns(local)})`) : "No clear key";
  return [tonality, ...(bpm ? [metre, `${Math.round(bpm)}\u00a0bpm`] : [])].join(" · ");
}
