// Reads out the point of a history that is under the pointer or finger, or chosen by arrow keys.
for (const plot of document.querySelectorAll("[data-points]")) {
  const cursor = plot.querySelector(".cursor");
  const readout = plot.parentElement.querySelector("output");
  let points;
  let chosen;

  // Each line is "x y text", with the coordinates in percent. Most charts are never touched.
  const readPoints = () => {
    points ??= plot.dataset.points.split("\n").map((line) => {
      const [, x, y, text] = line.match(/(\S+) (\S+) (.*)/);
      return { x: Number(x), y: Number(y), text };
    });
    chosen ??= points.length - 1;
  };
  const choose = (index) => {
    chosen = Math.max(0, Math.min(index, points.length - 1));
    cursor.style.left = `${points[chosen].x}%`;
    cursor.style.top = `${points[chosen].y}%`;
    readout.textContent = points[chosen].text;
  };
  const followPointer = (event) => {
    readPoints();
    const box = plot.getBoundingClientRect();
    const x = (100 * (event.clientX - box.left)) / box.width;
    const distances = points.map((point) => Math.abs(point.x - x));
    choose(distances.indexOf(Math.min(...distances)));
  };

  plot.addEventListener("pointerdown", followPointer);
  plot.addEventListener("pointermove", followPointer);
  plot.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    readPoints();
    choose(chosen + step);
  });
}
