// Draws the panels of sheets.py: axes and curves as SVG, pictures on canvases. Text is only ever set as text.

const { drawings, palettes } = JSON.parse(document.getElementById("drawings").textContent);
const SHADES = 254;
const SUPERSCRIPTS = Object.fromEntries([..."-0123456789"].map((sign, i) => [sign, "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"[i]]));

/** Replace every packed array by {shape, values}. */
async function unpack(thing) {
  if (thing === null || typeof thing !== "object") return thing;
  if ("zlib" in thing) {
    const bytes = Uint8Array.from(atob(thing.zlib), (character) => character.charCodeAt(0));
    const reader = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    const buffer = await new Response(reader).arrayBuffer();
    return { shape: thing.shape, values: thing.type === "|u1" ? new Uint8Array(buffer) : new Float64Array(buffer) };
  }
  await Promise.all(Object.keys(thing).map(async (key) => (thing[key] = await unpack(thing[key]))));
  return thing;
}

/** One frame of an array whose frames have so many axes. An array that stands still gives the same for all. */
function frameOf({ shape, values }, frame, axes) {
  const size = shape.slice(-axes).reduce((a, b) => a * b);
  const first = size * Math.min(frame, values.length / size - 1);
  return values.subarray(first, first + size);
}

function add(parent, tag, attributes = {}, text = "") {
  const drawn = tag === "svg" || parent instanceof SVGElement;
  const child = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
  child.textContent = text;
  return parent.appendChild(child);
}

function numeral(value, step = Math.abs(value)) {
  if (value === 0) return "0";
  const power = Math.floor(Math.log10(Math.abs(value)) + 1e-9);
  const digits = Math.min(15, Math.max(1, power - Math.floor(Math.log10(step) + 1e-9) + 1));
  if (power >= -3 && (power < 5 || digits > 3)) return String(+value.toPrecision(digits)).replace("-", "−");
  const leading = String(+(value / 10 ** power).toPrecision(digits)).replace("-", "−");
  const ten = "10" + [...String(power)].map((sign) => SUPERSCRIPTS[sign]).join("");
  return leading === "1" ? ten : `${leading}×${ten}`;
}

/** Up to about `most` round numbers along a span, as [value, text]. */
function ticks({ low, high, log, whole }, most) {
  if (log && high / low > 4) {
    const [first, last] = [Math.floor(Math.log10(low)), Math.ceil(Math.log10(high))];
    const powers = Array.from({ length: last - first + 1 }, (_, i) => first + i);
    const within = (factors) =>
      powers.flatMap((power) => factors.map((factor) => factor * 10 ** power)).filter((x) => x >= low && x <= high);
    const values = [[1, 2, 5], [1, 3]].map(within).find((found) => found.length <= most + 1) ?? within([1]);
    return values.filter((_, i) => i % Math.ceil(values.length / (most + 1)) === 0).map((x) => [x, numeral(x)]);
  }
  const rough = Math.max((high - low) / most, whole ? 1 : 0);
  const step = [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(rough))).find((x) => x >= rough);
  const first = Math.ceil(low / step - 1e-9);
  const count = Math.min(20, Math.floor(high / step + 1e-9) - first + 1);
  if (count < 2 && most < 6) return ticks({ low, high, whole }, most + 1);
  return Array.from({ length: count }, (_, i) => (first + i) * step).map((x) => [x, numeral(x, step)]);
}

/** The function from a value to its pixel. */
function placing({ low, high, log }, from, to) {
  const warp = log ? Math.log : (x) => x;
  return (value) => {
    const share = (warp(value) - warp(low)) / (warp(high) - warp(low));
    return from + Math.max(-50, Math.min(50, share)) * (to - from);
  };
}

function paint(canvas, shades, palette) {
  const image = new ImageData(canvas.width, canvas.height);
  image.data.fill(255);
  shades.forEach((shade, pixel) => image.data.set(palette[shade], 4 * pixel));
  canvas.getContext("2d").putImageData(image, 0, 0);
}

function pathOf(points) {
  let lifted = true;
  let path = "";
  for (const [x, y] of points) {
    if (!Number.isNaN(y)) path += `${lifted ? "M" : "L"}${x.toFixed(1)} ${y.toFixed(1)}${lifted ? "h0" : ""}`;
    lifted = Number.isNaN(y);
  }
  return path;
}

function drawLegend(figure, curves) {
  const legend = add(figure, "div", { class: "legend" });
  for (const curve of new Map(curves.filter((one) => one.name).map((one) => [one.name, one])).values()) {
    const entry = add(legend, "span");
    const stroke = curve.lower ? "10px solid" : curve.dashed ? "2px dashed" : "2px solid";
    Object.assign(add(entry, "i").style, { borderTop: `${stroke} ${curve.colour}`, opacity: curve.lower ? 0.18 : 1 });
    entry.append(curve.name);
  }
}

/** Draw a panel at the figure's width, and return the function that shows a frame of it. */
function drawPanel(figure, panel, left) {
  add(figure, "figcaption", {}, panel.title);
  const plot = add(figure, "div", { class: "plot" });
  const full = Math.max(220, figure.clientWidth);
  const [top, width] = [8, full - left - 14];
  const height = Math.min(width * panel.aspect, 420);
  const right = left + (panel.shades ? height / panel.aspect : width);
  const [bottom, middle] = [top + height, (left + right) / 2];
  const fullHeight = bottom + (panel.colours ? 92 : 42);

  function picture(columns, rows, y, tall) {
    const canvas = add(plot, "canvas", { width: columns, height: rows });
    const shares = { left: left / full, width: (right - left) / full, top: y / fullHeight, height: tall / fullHeight };
    for (const [side, share] of Object.entries(shares)) canvas.style[side] = `${100 * share}%`;
    return canvas;
  }
  const palette = panel.colours && palettes[panel.colours.low === -panel.colours.high ? "signed" : "plain"];
  const canvas = panel.shades && picture(panel.shades.shape[2], panel.shades.shape[1], top, height);
  if (palette) paint(picture(SHADES, 1, bottom + 44, 9), [...Array(SHADES).keys()], palette);

  const svg = add(plot, "svg", { viewBox: `0 0 ${full} ${fullHeight}`, role: "img", "aria-label": panel.title });
  const rule = (x1, y1, x2, y2, stroke) => add(svg, "line", { x1, y1, x2, y2, stroke });
  const write = (x, y, text, more) => add(svg, "text", { x, y, "text-anchor": "middle", ...more }, text);
  const [x, y] = [placing(panel.across, left, right), placing(panel.up, bottom, top)];

  function drawAcross(span, at, grid) {
    const place = placing(span, left, right);
    const longest = Math.max(...ticks(span, 5).map(([, text]) => text.length));
    for (const [value, text] of ticks(span, Math.max(2, Math.floor((right - left) / Math.max(44, 8 * longest + 8))))) {
      rule(place(value), at, place(value), at + 4, "#566069");
      if (grid) rule(place(value), top, place(value), at, "#eceef1");
      write(Math.min(place(value), full - 3.6 * text.length), at + 17, text);
    }
    write(middle, at + 33, span.label);
  }
  drawAcross(panel.across, bottom, !canvas);
  if (palette) drawAcross(panel.colours, bottom + 53, false);
  for (const [value, text] of ticks(panel.up, Math.max(2, Math.min(7, Math.floor(height / 36))))) {
    rule(left - 4, y(value), left, y(value), "#566069");
    if (!canvas) rule(left, y(value), right, y(value), "#eceef1");
    write(left - 7, y(value) + 4, text, { "text-anchor": "end" });
  }
  write(0, 0, panel.up.label, { transform: `translate(12 ${Math.max(top + height / 2, 3.4 * panel.up.label.length)}) rotate(-90)` });
  const box = { x: left, y: top, width: right - left, height };
  add(svg, "rect", { ...box, fill: "none", stroke: "#566069" });

  // An inner svg clips what it holds.
  const inside = add(svg, "svg", { ...box, viewBox: Object.values(box).join(" ") });
  const paths = panel.curves.map(({ x: points, colour, dashed, lower }) => {
    const single = points.values.length === 1;
    const stroke = { stroke: colour, "stroke-width": single ? 8 : 1.8, "stroke-linecap": "round" };
    const dashes = dashed ? { "stroke-dasharray": "5 5" } : {};
    return add(inside, "path", lower ? { ...stroke, fill: colour, opacity: 0.18 } : { ...stroke, ...dashes, fill: "none" });
  });
  inside.append(...[...paths].reverse());
  const cursors = panel.cursor ? [["#000", 3], ["#fff", 1.2]] : [];
  const lines = cursors.map(([stroke, thick]) => add(inside, "path", { stroke, "stroke-width": thick }));
  drawLegend(figure, panel.curves);

  return (frame) => {
    if (canvas) paint(canvas, frameOf(panel.shades, frame, 2), palette);
    for (const line of lines) line.setAttribute("d", `M${left} ${y(panel.cursor.values[frame])}H${right}`);
    panel.curves.forEach((curve, i) => {
      const points = (heights) => Array.from(frameOf(heights, frame, 1), (v, j) => [x(curve.x.values[j]), y(v)]);
      paths[i].setAttribute("d", pathOf([...points(curve.y), ...(curve.lower ? points(curve.lower).reverse() : [])]));
    });
  };
}

/** Fill a grid with panels, and return the function that shows a frame of each. */
function drawPanels(grid, panels) {
  grid.replaceChildren();
  const figures = panels.map(() => add(grid, "figure"));
  const longest = Math.max(...panels.flatMap((panel) => ticks(panel.up, 7).map(([, text]) => text.length)));
  return panels.map((panel, i) => drawPanel(figures[i], panel, 30 + 7 * longest));
}

function viewer(element, sheets) {
  const [choice, button, slider, output, rows] = ["select", "button", "input", "output", ".rows"].map((selector) =>
    element.querySelector(selector),
  );
  const { stops, first } = sheets[0];
  for (const sheet of sheets) add(choice, "option", {}, sheet.name);
  Object.assign(slider, { max: stops.length - 1, value: first });
  slider.disabled = button.disabled = stops.length < 2;
  let movers = [];
  let timer = null;

  function show() {
    output.textContent = stops[slider.valueAsNumber];
    slider.setAttribute("aria-valuetext", output.textContent);
    for (const move of movers) move(slider.valueAsNumber);
  }

  function draw() {
    rows.style.minHeight = `${rows.clientHeight}px`; // Or the page would scroll while it is empty.
    rows.replaceChildren();
    movers = sheets[choice.selectedIndex].rows.flatMap(({ title, captions, panels }) => {
      if (title) add(rows, "h3", {}, title);
      const caption = add(rows, "p", { class: "caption" });
      const grid = add(rows, "div", { class: "panels" });
      grid.style.setProperty("--columns", panels.length > 4 ? 3 : panels.length);
      return [(frame) => (caption.textContent = captions[frame] ?? captions[0]), ...drawPanels(grid, panels)];
    });
    rows.style.minHeight = "";
    show();
  }

  function advance() {
    slider.value = (slider.valueAsNumber + 1) % stops.length;
    show();
  }

  function play(on) {
    clearInterval(timer);
    timer = on ? setInterval(advance, Math.max(50, Math.min(500, 5000 / stops.length))) : null;
    button.textContent = on ? "Pause" : "Play";
  }

  button.addEventListener("click", () => play(timer === null));
  choice.addEventListener("change", draw);
  slider.addEventListener("input", () => {
    play(false);
    show();
  });
  return draw;
}

await unpack(drawings);
const painters = [...document.querySelectorAll("[data-charts], [data-sheets]")].map((element) => {
  const { charts, sheets } = element.dataset;
  if (sheets) return viewer(element, drawings[sheets]);
  return () => drawPanels(element, drawings[charts]).forEach((move) => move(0));
});
let drawnAt = null;
function drawAll() {
  if (drawnAt === document.body.clientWidth) return;
  drawnAt = document.body.clientWidth;
  for (const painter of painters) painter();
}
addEventListener("resize", drawAll);
drawAll();
document.body.dataset.drawn = "";
