// The strip beside the graph: all of it, squeezed, with the part in view. A press goes there.

/** Returns the function that repaints it. */
function overviewOf(graph) {
  const canvas = byId("overview");
  const { camera, app } = graph;
  const MARGIN = 6;
  const scales = () => {
    const { left, right, bottom } = camera.bounds;
    const across = (canvas.clientWidth - 2 * MARGIN) / Math.max(right - left, 1);
    return { left, across, down: Math.min((canvas.clientHeight - 2 * MARGIN) / bottom, 0.15) };
  };

  canvas.onpointerdown = canvas.onpointermove = (event) => {
    if (!event.buttons) return;
    canvas.setPointerCapture(event.pointerId);
    const { left, across, down } = scales();
    camera.moveTo(left + (event.offsetX - MARGIN) / across, (event.offsetY - MARGIN) / down);
  };

  return painting(canvas, (context, width) => {
    const { left, across, down } = scales();
    const { chosen, finds } = graph.marks;
    const { top, bottom } = camera.visible;
    const paint = (boxes, colour, least) => {
      context.fillStyle = colour;
      for (const box of boxes) {
        const x = MARGIN + (box.x - box.width / 2 - left) * across;
        context.fillRect(
          x,
          MARGIN + box.y * down,
          Math.max(box.width * across, least),
          Math.max(BOX_HEIGHT * down, least),
        );
      }
    };
    paint(graph.layout.boxes, app.colours.edge, 0.5);
    paint(graph.layout.boxes.filter(finds), app.colours.found, 2);
    paint(chosen, app.colours.accent, 3);
    Object.assign(context, { fillStyle: app.colours.accent, globalAlpha: 0.2 });
    context.fillRect(0, MARGIN + top * down, width, Math.max((bottom - top) * down, 4));
  });
}
