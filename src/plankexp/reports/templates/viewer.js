// A photo with outlines on a canvas, which can be zoomed and moved. Reports and the review page share it.
"use strict";

const CLICK_WITHIN = 4; // screen pixels; a longer movement is a drag
const WHEEL_ZOOM = 1.25; // for each notch of a mouse wheel
const WHEEL_NOTCH = 100; // a touchpad sends many smaller steps
const BUTTON_ZOOM = 2;
const MAX_ZOOM = 40; // screen pixels per image pixel
const DOT_BELOW = 5; // screen pixels; a smaller object is drawn as a dot
const DOT_SIDE = 3;
const KEPT_PICTURES = 300;
const GOLDEN_ANGLE = 137.5; // degrees of hue, which keeps the colours of any number of taxa apart
const FIRST_HUE = 25; // red
const EDGE_COLOUR = "#000000b0"; // on both sides of a light line, so that it shows in bright field
const VERDICT_COLOURS = { debris: "#c08040", unknown: "#6c87ad" };

const byId = (id) => document.getElementById(id);

function colourAt(index) {
  const hue = (index * GOLDEN_ANGLE) % 360;
  return `oklch(66% 0.22 ${hue + FIRST_HUE})`; // equally light, so each shows on white and on black;
}

function addElement(parent, tag, properties = {}) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  parent.appendChild(element);
  return element;
}

// An outline is a list of rings, and a ring is [x, y, x, y, ...]. The result is an SVG path.
function pathText(outline) {
  return outline.map((ring) => `M${ring.join(" ")}Z`).join("");
}

// A box is [x0, y0, x1, y1], in the image's pixels.
function boxesOverlap(first, second) {
  return first[2] >= second[0] && first[0] <= second[2] && first[3] >= second[1] && first[1] <= second[3];
}

function grownBox([x0, y0, x1, y1], margin) {
  return [x0 - margin, y0 - margin, x1 + margin, y1 + margin];
}

function longerSide(box) {
  return Math.max(box[2] - box[0], box[3] - box[1]);
}

class Viewer {
  photo = null; // { width, height, pictures(box, scale) }, where a picture is { address, box }
  objects = []; // each has a `box`. Until it also has an `outline`, its box is drawn
  x = 0; // x and y are the image's point at the canvas's centre
  y = 0;
  zoom = 1; // screen pixels per image pixel
  isDrawing = false; // whether a drag with the left button draws a stroke, and does not move the photo
  stroke = null; // the points [x, y] of the drag so far

  // The page replaces these.
  styleOf = () => null; // { colour, width, dashed, filled, edged }, or null to hide the object
  onClick = () => {};
  onStroke = () => {};
  onPaint = () => {}; // gets the context, and the objects that were drawn as boxes

  #pictures = new Map(); // by address
  #paths = new WeakMap(); // by outline
  #isPaintRequested = false;
  #dragged = 0; // screen pixels since the button went down

  constructor(canvas) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d");
    canvas.onpointerdown = (event) => this.#press(event);
    canvas.onpointermove = (event) => this.#move(event);
    canvas.onpointerup = (event) => this.#release(event);
    canvas.onwheel = (event) => this.#turnWheel(event);
    new ResizeObserver(() => this.requestPaint()).observe(canvas);
  }

  // Moving about

  zoomToBox([x0, y0, x1, y1]) {
    this.x = (x0 + x1) / 2;
    this.y = (y0 + y1) / 2;
    this.zoom = Math.min(this.canvas.clientWidth / (x1 - x0), this.canvas.clientHeight / (y1 - y0));
    this.requestPaint();
  }

  zoomToPhoto() {
    this.zoomToBox([0, 0, this.photo.width, this.photo.height]);
  }

  // The image's point (x, y) keeps its place on the screen.
  zoomBy(factor, x = this.x, y = this.y) {
    const allowed = Math.min(factor, MAX_ZOOM / this.zoom);
    this.x = x + (this.x - x) / allowed;
    this.y = y + (this.y - y) / allowed;
    this.zoom *= allowed;
    this.requestPaint();
  }

  get visibleBox() {
    const halfWidth = this.canvas.clientWidth / 2 / this.zoom;
    const halfHeight = this.canvas.clientHeight / 2 / this.zoom;
    return [this.x - halfWidth, this.y - halfHeight, this.x + halfWidth, this.y + halfHeight];
  }

  // Of the objects that are shown at this point, the smallest. A larger one can be clicked elsewhere.
  objectAt(x, y) {
    this.context.resetTransform();
    const holdsPoint = (object) => !object.outline || this.context.isPointInPath(this.#pathOf(object), x, y);
    const near = this.objects.filter((object) => boxesOverlap(object.box, [x, y, x, y]));
    const hits = near.filter((object) => this.styleOf(object) && holdsPoint(object));
    hits.sort((first, second) => longerSide(first.box) - longerSide(second.box));
    return hits[0];
  }

  #pointAt(event) {
    const [left, top] = this.visibleBox;
    return [left + event.offsetX / this.zoom, top + event.offsetY / this.zoom];
  }

  #press(event) {
    this.#dragged = 0;
    this.canvas.setPointerCapture(event.pointerId);
    if (this.isDrawing && event.button === 0) this.stroke = [this.#pointAt(event)];
  }

  #move(event) {
    if (!this.canvas.hasPointerCapture(event.pointerId)) return;
    this.#dragged += Math.hypot(event.movementX, event.movementY);
    if (this.stroke) {
      this.stroke.push(this.#pointAt(event));
    } else {
      this.x -= event.movementX / this.zoom;
      this.y -= event.movementY / this.zoom;
    }
    this.requestPaint();
  }

  #release(event) {
    const stroke = this.stroke;
    this.stroke = null;
    if (this.#dragged < CLICK_WITHIN) {
      if (event.button === 0) this.onClick(...this.#pointAt(event), event);
    } else if (stroke) {
      this.onStroke(stroke);
    }
    this.requestPaint();
  }

  #turnWheel(event) {
    event.preventDefault();
    const notches = Math.max(-1, Math.min(1, -event.deltaY / WHEEL_NOTCH));
    this.zoomBy(WHEEL_ZOOM ** notches, ...this.#pointAt(event));
  }

  // Drawing

  requestPaint() {
    if (!this.#isPaintRequested) requestAnimationFrame(() => this.#paint());
    this.#isPaintRequested = true;
  }

  #paint() {
    this.#isPaintRequested = false;
    if (!this.photo || !this.canvas.clientWidth) return;
    this.canvas.width = this.canvas.clientWidth * devicePixelRatio;
    this.canvas.height = this.canvas.clientHeight * devicePixelRatio;
    const visible = this.visibleBox;
    const scale = this.zoom * devicePixelRatio;
    for (const picture of this.photo.pictures(visible, scale)) this.#paintPicture(picture, visible, scale);
    this.context.setTransform(scale, 0, 0, scale, -visible[0] * scale, -visible[1] * scale);
    const drawnAsBoxes = [];
    for (const object of this.objects) {
      const style = boxesOverlap(object.box, visible) && this.styleOf(object);
      if (!style) continue;
      if (longerSide(object.box) * this.zoom < DOT_BELOW) {
        this.#paintDot(object, style);
      } else {
        this.paintPath(this.#pathOf(object), style);
        if (!object.outline) drawnAsBoxes.push(object);
      }
    }
    this.onPaint(this.context, drawnAsBoxes);
  }

  // A picture's edges are put on whole screen pixels, so that no seam shows between two.
  #paintPicture({ address, box }, visible, scale) {
    const image = this.#imageAt(address);
    if (!image.complete || !image.naturalWidth) return;
    const [x0, x1] = [box[0], box[2]].map((x) => Math.round((x - visible[0]) * scale));
    const [y0, y1] = [box[1], box[3]].map((y) => Math.round((y - visible[1]) * scale));
    this.context.drawImage(image, x0, y0, x1 - x0, y1 - y0);
  }

  // The map holds the images in the order of their last use.
  #imageAt(address) {
    let image = this.#pictures.get(address);
    if (!image) {
      image = new Image();
      image.onload = () => this.requestPaint();
      image.src = address;
    }
    this.#pictures.delete(address);
    this.#pictures.set(address, image);
    if (this.#pictures.size > KEPT_PICTURES) this.#pictures.delete(this.#pictures.keys().next().value);
    return image;
  }

  #paintDot({ box }, { colour, width }) {
    const side = (DOT_SIDE + width - 1) / this.zoom;
    this.context.fillStyle = colour;
    this.context.fillRect((box[0] + box[2] - side) / 2, (box[1] + box[3] - side) / 2, side, side);
  }

  paintPath(path, { colour, width, dashed, filled, edged }) {
    const context = this.context;
    context.setLineDash(dashed ? [4 / this.zoom, 2 / this.zoom] : []);
    if (edged) {
      context.strokeStyle = EDGE_COLOUR;
      context.lineWidth = (width + 2) / this.zoom;
      context.stroke(path);
    }
    context.strokeStyle = colour;
    context.lineWidth = width / this.zoom;
    context.stroke(path);
    if (filled) {
      context.fillStyle = colour;
      context.globalAlpha = 0.25;
      context.fill(path);
      context.globalAlpha = 1;
    }
  }

  #pathOf({ box, outline }) {
    const [x0, y0, x1, y1] = box;
    const shape = outline ?? box;
    if (!this.#paths.has(shape)) {
      const rings = outline ?? [[x0, y0, x1, y0, x1, y1, x0, y1]];
      this.#paths.set(shape, new Path2D(pathText(rings)));
    }
    return this.#paths.get(shape);
  }
}
