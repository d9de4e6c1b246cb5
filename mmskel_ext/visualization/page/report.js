"use strict";

const MISSING = 255; // coordinates are bytes, and this value marks a missing joint
const stickFigures = JSON.parse(document.getElementById("stick-figures").textContent);
const jointCount = stickFigures[0].joint_colors.length;

class SkeletonAnimation {
  constructor(canvas) {
    this.canvas = canvas;
    this.points = Uint8Array.from(atob(canvas.dataset.points), (character) => character.charCodeAt(0));
    this.personCount = Number(canvas.dataset.personCount);
    this.frameCount = this.points.length / (this.personCount * jointCount * 2);
    this.isPaused = false;
    this.context = canvas.getContext("2d");
    this.context.scale(canvas.width / MISSING, canvas.height / MISSING);
    this.context.lineCap = "round";
    this.drawFrame(0.5);
    canvas.addEventListener("click", () => (this.isPaused = !this.isPaused));
    canvas.addEventListener("pointermove", (event) => {
      if (this.isPaused || !playCheckbox.checked) this.drawFrame(event.offsetX / canvas.clientWidth);
    });
  }

  updateFrame(milliseconds) {
    const { top, bottom } = this.canvas.getBoundingClientRect();
    if (this.isPaused || bottom <= 0 || top >= innerHeight) return;
    this.drawFrame((milliseconds / 1000 / this.canvas.dataset.durationSeconds) % 1);
  }

  /** Draw the frame at `progress`, from 0 to 1, and a progress bar. */
  drawFrame(progress) {
    const frame = Math.max(0, Math.min(this.frameCount - 1, Math.floor(progress * this.frameCount)));
    if (frame === this.frame) return;
    this.frame = frame;
    this.context.clearRect(0, 0, MISSING, MISSING);
    this.context.fillStyle = "#c5cad1";
    this.context.fillRect(0, MISSING - 2, (MISSING * (frame + 1)) / this.frameCount, 2);
    for (let person = 0; person < this.personCount; person++) {
      this.drawPose(this.points.subarray((frame * this.personCount + person) * jointCount * 2), stickFigures[person]);
    }
  }

  drawPose(pose, figure) {
    const drawLine = (start, end, color, width) => {
      if (pose[2 * start] === MISSING || pose[2 * end] === MISSING) return;
      Object.assign(this.context, { strokeStyle: color, lineWidth: width });
      this.context.beginPath();
      this.context.moveTo(pose[2 * start], pose[2 * start + 1]);
      this.context.lineTo(pose[2 * end] + 0.01, pose[2 * end + 1]); // a zero-length line is not drawn
      this.context.stroke();
    };
    const width = jointCount < 40 ? 2.5 : 1.5;
    figure.lines.forEach(([start, end], index) => drawLine(start, end, figure.line_colors[index], width));
    figure.joint_colors.forEach((color, joint) => drawLine(joint, joint, color, 1.6 * width));
  }
}

function updateAnimations(milliseconds) {
  if (playCheckbox.checked) animations.forEach((animation) => animation.updateFrame(milliseconds));
  requestAnimationFrame(updateAnimations);
}

function sortByColumn(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const compareRows = (...rows) => {
    const [first, second] = rows.map((row) => row.cells[heading.cellIndex]);
    if ("value" in first.dataset) return first.dataset.value - second.dataset.value;
    return first.innerText.localeCompare(second.innerText, undefined, { numeric: true });
  };
  body.append(...[...body.rows].sort((first, second) => sign * compareRows(first, second)));
}

function describeCell({ target: cell }) {
  if (!cell.matches("tbody td")) return;
  const label = cell.parentElement.cells[0].textContent;
  const prediction = matrix.rows[0].cells[cell.cellIndex].textContent;
  cell.title = `Label: ${label}\nModel: ${prediction}\nCount: ${cell.textContent || 0}`;
}

const playCheckbox = document.getElementById("play");
const matrix = document.getElementById("matrix");
const animations = [...document.querySelectorAll("canvas")].map((canvas) => new SkeletonAnimation(canvas));
playCheckbox.checked = !matchMedia("(prefers-reduced-motion)").matches;
matrix.addEventListener("pointerover", describeCell);
for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => sortByColumn(button.parentElement));
}
requestAnimationFrame(updateAnimations);
