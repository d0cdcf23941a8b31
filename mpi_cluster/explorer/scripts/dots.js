// The layer that draws the points. deck.gl's own layers draw a shape for each point, which is far
// slower without a GPU.

const HIDDEN = 0, BEHIND = 128, IN_FRONT = 255; // a point's fourth channel

class Dots extends deck.Layer {
  static layerName = "Dots";

  initializeState() {
    const attributes = this.getAttributeManager();
    attributes.add({
      places: { size: 3, type: "float64", fp64: true, accessor: "getPlace" },
      colours: { size: 4, type: "unorm8", accessor: "getColour" },
    });
    const dots = {
      name: "dots", vs: "uniform dotsUniforms { float size; } dots;", uniformTypes: { size: "f32" },
    };
    const vs = `#version 300 es
      in vec3 places, places64Low;
      in vec4 colours;
      out vec4 colour;
      void main() {
        gl_Position = project_position_to_clipspace(places, places64Low, vec3(0.));
        float depth = gl_Position.z / (1. + abs(gl_Position.z)); // so that nothing is cut off
        bool behind = colours.a < 1.;
        gl_Position.z = colours.a == 0. ? 9. : .49 * depth + (behind ? .5 : -.5);
        gl_PointSize = max(1., dots.size * (behind ? .7 : 1.)) * project.devicePixelRatio;
        colour = vec4(colours.rgb, behind ? 0. : smoothstep(3., 7., dots.size));
      }`;
    const fs = `#version 300 es
      precision highp float;
      in vec4 colour; // the fourth channel is the strength of its rim
      out vec4 fragColor;
      void main() {
        float radius = 2. * length(gl_PointCoord - .5);
        if (radius > 1.) discard;
        fragColor = vec4(colour.rgb * (1. - .3 * colour.a * smoothstep(.6, .9, radius)), 1.);
      }`;
    this.state.model = new luma.Model(this.context.device, {
      ...this.getShaders({ vs, fs, modules: [deck.project32, dots] }),
      bufferLayout: attributes.getBufferLayouts(),
      topology: "point-list",
      isInstanced: false,
    });
  }

  draw() {
    const { model } = this.state;
    model.setVertexCount(this.props.data.length);
    model.shaderInputs.setProps({ dots: { size: this.props.size } });
    model.draw(this.context.renderPass);
  }
}
