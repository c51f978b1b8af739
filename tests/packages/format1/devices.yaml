# Has every key of the first release, for a model with the nodes fc0, relu0, fc1 and relu1.
devices:
  - name: socket
    backendName: CPU
    count: 2
    cores: 0-3
    threads: 2
    memory: 1MiB
    inputCountMax: 16
    peakCompute: 100GFLOPS
    peakDramBw: 20GB/s
    peakSramBw: 100GB/s
    peakPCIeBw: 10GB/s
    sramCapacity: 512KiB
    supportedNodes: MatMul, Relu
    options: {favorSize: true}
  - name: spare
    backendName: Interpreter
    parameters: |
      "nonSupportedNodes" : "ResizeBilinear"
      "deviceID" : "0"
      "platformID" : "0"
flow: user
contexts: 2
stages: 2
saturate: false
partitions:
  - name: first
    nodes: [fc0, relu0]
    device: socket1
    replicationCount: 2
    options: {favorSize: false}
    hints: {executionUnits: 1, SRAMPrioritization: [fc0]}
  - name: rest
    backendName: reference
    logicalIDs: [0]
