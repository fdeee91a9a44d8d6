// Plays a file from any second. The server renders it a passage at a time, and their tails overlap.
class Sound {
  static context = null;
  static playing = null;

  constructor(server, failed) {
    Object.assign(this, { server, failed, passage: SETTINGS.passageSeconds, run: null, loop: null, buffers: new Map() });
  }

  // `muted` has a 0 or a 1 for each note.
  load(midi, muted) {
    if (midi === this.midi && muted === this.muted) return;
    const second = this.run && this.now();
    Object.assign(this, { midi, muted, buffers: new Map() });
    if (this.run) midi ? this.play(second) : this.stop();
  }

  now() {
    const { origin, from } = this.run;
    return origin === null ? from : Math.max(Sound.context.currentTime - origin, from);
  }

  get waiting() {
    return this.run?.origin === null;
  }

  stop() {
    this.run?.gain.disconnect();
    for (const source of this.run?.sources ?? []) source.stop();
    this.run = null;
  }

  async play(from) {
    const context = (Sound.context ??= new AudioContext());
    context.resume();
    Sound.playing?.stop();
    Sound.playing = this;
    Sound.limiter ??= new DynamicsCompressorNode(context, { threshold: -6, knee: 6, ratio: 12 });
    Sound.limiter.connect(context.destination);
    const run = (this.run = { from, origin: null, gain: new GainNode(context, { gain: 1.6 }), sources: new Set() });
    run.gain.connect(Sound.limiter);
    try {
      for (let index = Math.floor(from / this.passage), first = index; this.run === run; index++) {
        const buffer = await this.fetch(index);
        if (this.run !== run) return;
        const due = Math.max(run.from, index * this.passage);
        if (run.origin === null || run.origin + due < context.currentTime) run.origin = context.currentTime + 0.05 - (run.from = due);
        this.schedule(run, index, buffer);
        if (index === first && index > 0) this.schedule(run, index - 1, await this.fetch(index - 1));
        await this.until(run, index * this.passage);
        this.buffers.delete(index - 3);
        if (this.loop && (index + 1) * this.passage >= this.loop[1]) index = (await this.wrap(run, ...this.loop)) - 1;
      }
    } catch (error) {
      this.buffers.clear();
      if (this.run !== run) return;
      this.stop();
      this.failed(error);
    }
  }

  async until(run, second) {
    while (this.run === run && Sound.context.currentTime - run.origin < second) await new Promise((go) => setTimeout(go, 50));
  }

  // Moves the clock back just before a loop ends, so that its next turn joins on with no gap. Gives that turn's passage.
  async wrap(run, start, end) {
    const index = Math.floor(start / this.passage);
    await this.fetch(index);
    await this.until(run, end - 0.2);
    Object.assign(run, { origin: run.origin + end - start, from: start });
    return index;
  }

  schedule(run, index, buffer) {
    if (!buffer || this.run !== run) return;
    const begins = run.origin + index * this.passage;
    const when = Math.max(begins, run.origin + run.from, Sound.context.currentTime);
    const source = new AudioBufferSourceNode(Sound.context, { buffer });
    source.connect(run.gain);
    source.onended = () => run.sources.delete(source);
    source.start(when, when - begins);
    run.sources.add(source);
  }

  fetch(passage) {
    if (!this.buffers.has(passage)) {
      const decode = (text) => text && Sound.context.decodeAudioData(bytesOf(text).buffer);
      this.buffers.set(passage, ask(this.server.sound, { midi: this.midi, muted: this.muted, passage }).then(decode));
    }
    return this.buffers.get(passage);
  }
}
