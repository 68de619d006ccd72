<?xml version="1.0"?>
<!-- A six-joint arm of cylinders, for the tutorial. It points up when every joint is at 0. -->
<robot name="arm">
  <link name="base">
    <collision><origin xyz="0 0 0.06"/><geometry><cylinder radius="0.07" length="0.12"/></geometry></collision>
  </link>
  <link name="shoulder">
    <collision><origin xyz="0 0 0.04"/><geometry><cylinder radius="0.06" length="0.08"/></geometry></collision>
  </link>
  <link name="upper_arm">
    <collision><origin xyz="0 0 0.2"/><geometry><cylinder radius="0.045" length="0.4"/></geometry></collision>
  </link>
  <link name="elbow">
    <collision><origin xyz="0 0 0.075"/><geometry><cylinder radius="0.04" length="0.15"/></geometry></collision>
  </link>
  <link name="forearm">
    <collision><origin xyz="0 0 0.1"/><geometry><cylinder radius="0.035" length="0.2"/></geometry></collision>
  </link>
  <link name="wrist">
    <collision><origin xyz="0 0 0.035"/><geometry><cylinder radius="0.03" length="0.07"/></geometry></collision>
  </link>
  <link name="gripper">
    <collision><origin xyz="0 0 0.04"/><geometry><cylinder radius="0.025" length="0.08"/></geometry></collision>
  </link>
  <link name="tool"/>
  <joint name="pan" type="revolute">
    <parent link="base"/><child link="shoulder"/><origin xyz="0 0 0.12"/><axis xyz="0 0 1"/>
    <limit lower="-3.1" upper="3.1" velocity="2.5" effort="50"/>
  </joint>
  <joint name="lift" type="revolute">
    <parent link="shoulder"/><child link="upper_arm"/><origin xyz="0 0 0.08"/><axis xyz="0 1 0"/>
    <limit lower="-1.6" upper="1.6" velocity="2.0" effort="50"/>
  </joint>
  <joint name="elbow_pitch" type="revolute">
    <parent link="upper_arm"/><child link="elbow"/><origin xyz="0 0 0.4"/><axis xyz="0 1 0"/>
    <limit lower="-2.3" upper="2.3" velocity="2.5" effort="50"/>
  </joint>
  <joint name="forearm_roll" type="revolute">
    <parent link="elbow"/><child link="forearm"/><origin xyz="0 0 0.15"/><axis xyz="0 0 1"/>
    <limit lower="-3.1" upper="3.1" velocity="3.5" effort="50"/>
  </joint>
  <joint name="wrist_pitch" type="revolute">
    <parent link="forearm"/><child link="wrist"/><origin xyz="0 0 0.2"/><axis xyz="0 1 0"/>
    <limit lower="-2.1" upper="2.1" velocity="3.5" effort="50"/>
  </joint>
  <joint name="wrist_roll" type="revolute">
    <parent link="wrist"/><child link="gripper"/><origin xyz="0 0 0.07"/><axis xyz="0 0 1"/>
    <limit lower="-3.1" upper="3.1" velocity="5.0" effort="50"/>
  </joint>
  <joint name="tool_mount" type="fixed">
    <parent link="gripper"/><child link="tool"/><origin xyz="0 0 0.08"/>
  </joint>
</robot>
