// Draws a version's notes: a window of them with a keyboard, and all of them as a map.
const [ORANGE, BLUE, GREY] = ["#f0601d", "#1e90dc", "#97a1b0"];
const PART_COLOURS = { melody: ORANGE, countermelody: BLUE, accompaniment: GREY, right: ORANGE, left: BLUE, other: GREY, prompt: GREY };
const PALETTE = [ORANGE, BLUE, "#1fa774", "#a55fe0", "#dba000", "#e0508f", "#14a8b8", "#7f9c1c", "#6574ee"];
const LOUDNESS = [[70, 110, 215], [70, 180, 200], [240, 175, 50], [225, 55, 45]];
const KEYS = 34; // pixels
const RULER = 36; // a row of bar numbers or times, and a row of chords

const minutes = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
const withSigns = (name) => name.replace(/(?<=[A-G]b?)b|b(?=\d)/g, "♭").replaceAll("#", "♯");

function loudnessColour(velocity) {
  const place = Math.min(Math.max((velocity - 36) / 24, 0), 2.999);
  const [soft, loud] = LOUDNESS.slice(Math.floor(place));
  return `rgb(${soft.map((level, at) => level + (loud[at] - level) * (place % 1))})`;
}

function prepare(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const [wide, high] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== wide || canvas.height !== high) Object.assign(canvas, { width: wide, height: high });
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  context.globalAlpha = 1;
  return { context, width, height, textColour: getComputedStyle(canvas).color };
}

// `scene` has the notes, their `colour` and whether each is `audible`, the range of pitches, the `analysis` if it has
// come, and times in seconds.
function drawRoll(canvas, scene) {
  const { context, width, height, textColour } = prepare(canvas);
  const { notes, low, high, left, span, now } = scene;
  const lane = scene.byVelocity ? 64 : 0;
  const row = (height - RULER - lane) / (high - low + 1);
  const x = (second) => KEYS + ((second - left) / span) * (width - KEYS);
  const y = (pitch) => RULER + (high - pitch) * row;
  const shade = (alpha, ...box) => (Object.assign(context, { globalAlpha: alpha, fillStyle: textColour }), context.fillRect(...box));
  const write = (text, across, down, alpha = 0.65) => (Object.assign(context, { globalAlpha: alpha, fillStyle: textColour }), context.fillText(text, across, down));

  context.font = "11px system-ui, sans-serif";
  for (let pitch = low; pitch <= high; pitch++) {
    if ([1, 3, 6, 8, 10].includes(pitch % 12)) shade(0.035, 0, y(pitch), width, row);
    if (pitch % 12) continue;
    shade(0.13, 0, y(pitch) + row, width, 1);
    write(`C${pitch / 12 - 1}`, 6, y(pitch) + row - 2);
  }
  if (lane) {
    shade(0.05, 0, height - lane, width, lane);
    write("loud", 4, height - lane + 14);
    write("soft", 4, height - 5);
  }
  context.save();
  context.beginPath();
  context.rect(KEYS, 0, width, height);
  context.clip();
  drawRuler(context, scene, { x, shade, write, width, height });
  for (const behind of [true, false]) {
    for (let note = 0; note < notes.start.length; note++) {
      const [start, end] = [notes.start[note] / 1000, notes.end[note] / 1000];
      if (end < left || start > left + span || scene.behind(note) !== behind) continue;
      const sounding = scene.playing && start <= now && now < end && scene.audible(note);
      const [thick, long] = [Math.max(row - 0.5, 2) + 2 * sounding, Math.max(x(end) - x(start) - 1, 1.5)];
      context.fillStyle = scene.colour(note);
      context.globalAlpha = !scene.audible(note) ? 0.12 : sounding || !behind ? 1 : 0.65;
      context.beginPath();
      context.roundRect(x(start), y(notes.pitch[note]) + (row - thick) / 2, long, thick, long > 4 ? 2 : 0);
      context.fill();
      if (lane) context.fillRect(x(start), height, 2, (-notes.velocity[note] / 127) * (lane - 4));
    }
  }
  shade(0.85, x(now) - 0.75, 0, 1.5, height);
  context.restore();
}

// Bar lines and chord symbols, or seconds for a piece that has no bars. Labels thin out where they would collide.
function drawRuler(context, { left, span, analysis, selection }, { x, shade, write, width, height }) {
  const shows = (second) => second > left - span && second < left + span;
  const bars = analysis?.barLines ?? [];
  if (bars.length > 1) {
    const barWidth = (x(bars.at(-1)) - x(bars[0])) / (bars.length - 1);
    const every = (pixels) => 2 ** Math.max(Math.ceil(Math.log2(pixels / barWidth)), 0);
    const [from, to] = selection ? [selection[0] - 1, selection[1]].map((at) => x(bars[Math.min(at, bars.length - 1)])) : [0, 0];
    Object.assign(context, { fillStyle: ORANGE, globalAlpha: 0.16 }).fillRect(from, 0, to - from, height);
    bars.forEach((second, at) => {
      if (shows(second) && at % every(10) === 0) shade(0.16, x(second), 3, 1, height);
      if (shows(second) && at % every(32) === 0 && at < bars.length - 1) write(at + 1, x(second) + 4, 13);
    });
  } else {
    const fewest = (span * 70) / width;
    const step = [1, 2, 5, 10, 15, 30, 60, 120, 300].find((seconds) => seconds >= fewest) ?? 600 * Math.ceil(fewest / 600);
    for (let second = Math.ceil(left / step) * step; second < left + span; second += step) {
      shade(0.09, x(second), 3, 1, height);
      write(minutes(second), x(second) + 4, 13);
    }
  }
  context.font = "600 12px system-ui, sans-serif";
  for (const { start, end, label } of analysis?.chords ?? []) {
    if (end < left || start > left + span || label === "N.C.") continue;
    const [symbol, from] = [withSigns(label), Math.max(x(start), KEYS) + 4];
    const fitting = [symbol, symbol.split("/")[0]].find((text) => from + context.measureText(text).width <= x(end) + 2);
    if (fitting) write(fitting, from, 30, 0.95);
  }
}

function paintMap(scene) {
  const picture = new OffscreenCanvas(1600, 60);
  const context = picture.getContext("2d");
  const { notes, low, high, length } = scene;
  notes.start.forEach((start, note) => {
    context.fillStyle = scene.colour(note);
    const long = Math.max((1.6 * (notes.end[note] - start)) / length, 1.5);
    context.fillRect((1.6 * start) / length, (57 * (high - notes.pitch[note])) / (high - low), long, 2.5);
  });
  return picture;
}

function drawMap(canvas, scene, picture) {
  const { context, width, height, textColour } = prepare(canvas);
  const x = (second) => (second / scene.length) * width;
  context.globalAlpha = 0.8;
  context.drawImage(picture, 0, 2, width, height - 4);
  Object.assign(context, { fillStyle: textColour, globalAlpha: 0.1 }).fillRect(x(scene.left), 0, x(scene.span), height);
  Object.assign(context, { globalAlpha: 0.85 }).fillRect(x(scene.now) - 0.5, 0, 1, height);
}
